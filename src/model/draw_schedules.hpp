#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Chooses for each layer and connection the schedule whose samples key its random draws. It is that of the input with
/// the most samples among those that lead to it or, for a part that no input leads to, among those that it joins.
void choose_draw_schedules(Model& model);

}  // namespace gsyn
