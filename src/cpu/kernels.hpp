#pragma once

#include "ops/gather.hpp"
#include "ops/kernel_table.hpp"
#include "ops/routes.hpp"
#include "ops/staging.hpp"

namespace gsyn::cpu {

inline constexpr const char* reference_route = "reference";
inline constexpr const char* onednn_route = "onednn";

void add_advance_kernels(KernelTable& table, const GatherRoute& route);
void add_event_kernels(KernelTable& table, const GatherRoute& route);
void add_onednn_kernels(KernelTable& table);
void add_reference_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_update_kernels(KernelTable& table);

void copy(const View<const float>& in, const View<float>& out, Blend blend);
void fill(const View<float>& out, float value, Blend blend);
inline Mover mover() { return {copy, fill}; }

}  // namespace gsyn::cpu
