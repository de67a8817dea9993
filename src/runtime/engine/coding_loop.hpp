#pragma once

#include "runtime/engine/strategy.hpp"

namespace gsyn {

/// Finds the loops that the device can run as a CodingStep. The strategy must have its stages and its readers.
void fuse_coding_loops(const Model& model, const Router& router, Strategy& strategy);

}  // namespace gsyn
