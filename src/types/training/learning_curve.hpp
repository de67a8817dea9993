#pragma once

#include "model/model.hpp"

namespace gsyn {

/// The probe that writes a row of training.csv for each batch, and keeps the training's EpochFigures.
Probe learning_curve_of(const Model& model);

}  // namespace gsyn
