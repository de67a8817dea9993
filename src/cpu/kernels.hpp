#pragma once

#include "ops/kernel_table.hpp"
#include "ops/staging.hpp"

namespace gsyn::cpu {

inline constexpr const char* reference_route = "reference";

void add_onednn_kernels(KernelTable& table);
void add_reference_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_update_kernels(KernelTable& table);

void copy(const View<const float>& in, const View<float>& out, Blend blend);
void fill(const View<float>& out, float value, Blend blend);
inline Mover mover() { return {copy, fill}; }

}  // namespace gsyn::cpu
