#pragma once

// Seeded options and shapes for each family. Half of them are the sizes that the specialised kernels take.

#include "families.hpp"

namespace gsyn::test {

Case random_bias(Dice& dice, Size size);
Case random_conv(Dice& dice, Size size);
Case random_depthwise_conv(Dice& dice, Size size);
Case random_pool(Dice& dice, Size size);
Case random_lrn(Dice& dice, Size size);
Case random_lp_pool(Dice& dice, Size size);
Case random_batch_norm(Dice& dice, Size size);

/// Values that `type` holds exactly: within ±1 for the floating types, and of most of the range for integers.
Array random_array(Dice& dice, const TensorShape& shape, ElementType type = ElementType::float64);
/// A drawn case with values for its inputs and for `dy`.
Case random_case(Dice& dice, const Family& of, ElementType type = ElementType::float64, Size size = Size::small);

}  // namespace gsyn::test
