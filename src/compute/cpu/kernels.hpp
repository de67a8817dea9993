#pragma once

#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/kernel_table.hpp"
#include "compute/ops/routes.hpp"
#include "compute/ops/staging.hpp"

namespace gsyn::cpu {

inline constexpr const char* reference_route = "reference";
inline constexpr const char* onednn_route = "onednn";

void add_fused_update_kernels(KernelTable& table, const GemmRoute& route);
void add_circuit_kernels(KernelTable& table);
void add_circuit_table_kernels(KernelTable& table);
void add_coding_kernels(KernelTable& table);
void add_correlate_kernels(KernelTable& table);
void add_event_kernels(KernelTable& table, const GemmRoute& route);
void add_onednn_kernels(KernelTable& table);
void add_packed_kernels(KernelTable& table);
void add_portable_kernels(KernelTable& table);
void add_product_kernels(KernelTable& table);
void add_reference_feature_window_kernels(KernelTable& table);
void add_reference_linear_kernels(KernelTable& table);
void add_per_feature_kernels(KernelTable& table);
void add_reference_per_feature_kernels(KernelTable& table);
void add_reference_pool_kernels(KernelTable& table);
void add_sparse_kernels(KernelTable& table);
void add_sparse_learning_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_spike_weight_gradient_kernels(KernelTable& table);
void add_update_gradient_kernels(KernelTable& table);
void add_update_kernels(KernelTable& table);

void copy(const View<const void>& in, const View<void>& out, Blend blend);
void fill(const View<void>& out, float value, Blend blend);
inline Mover mover() { return {copy, fill}; }

}  // namespace gsyn::cpu
