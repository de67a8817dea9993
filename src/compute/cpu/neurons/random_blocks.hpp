#pragma once

#include "compute/cpu/neurons/run.hpp"

namespace gsyn::cpu {

/// A Run::DrawBlocks with this processor's vectors.
void draw_blocks(const maths::Site& first, int count, unsigned* words);

}  // namespace gsyn::cpu
