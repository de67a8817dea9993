#pragma once

// The tasks between a scan's trained parameters and its coefficients.

#include "compiler/training/unrolling.hpp"

namespace gsyn {

/// As Wanted has them. Those that follow from frozen parameters alone are left out.
std::vector<std::size_t> trained_coefficients(const Unrolling& unrolling, ScanId i);
void derive_coefficients(Unrolling& unrolling, ScanId i);
/// `gradients` has that of each coefficient's array, or an absent one. Throws InputError for a parameter that gets
/// none.
void add_parameter_gradients(Unrolling& unrolling, ScanId i, const std::vector<Operand>& gradients);
/// Adds every stretch of the output's length, among the floats of `terms`, to the output.
Task sum_of_repeats(const Operand& terms, const Operand& output, const Part& owner);

}  // namespace gsyn
