#pragma once

#include <cuda_runtime_api.h>

#include "compute/ops/gemm_source.hpp"
#include "compute/ops/kernel_table.hpp"
#include "compute/ops/routes.hpp"
#include "compute/ops/staging.hpp"
#include "cudakernels/tiles/tiling.hpp"

namespace gsyn::cuda {

class Libraries;

inline constexpr const char* native_route = "native";

void add_activity_gradient_kernels(KernelTable& table, const Card& card);
void add_fused_update_kernels(KernelTable& table, const Card& card, const GemmRoute& route);
void add_tile_kernels(KernelTable& table, const Card& card, const GemmRoute& route);
void add_cublas_kernels(KernelTable& table, Libraries& libraries);
void add_cudnn_conv_kernels(KernelTable& table, Libraries& libraries);
void add_cudnn_feature_kernels(KernelTable& table, Libraries& libraries);
void add_cudnn_pool_kernels(KernelTable& table, Libraries& libraries);
void add_circuit_kernels(KernelTable& table, const Card& card);
void add_coding_kernels(KernelTable& table, const Card& card);
void add_conv_product_kernels(KernelTable& table, const Card& card);
void add_copy_kernels(KernelTable& table, cudaStream_t stream);
void add_depthwise_kernels(KernelTable& table, const Card& card);
void add_feature_window_kernels(KernelTable& table, cudaStream_t stream);
void add_general_conv_kernels(KernelTable& table, cudaStream_t stream);
void add_movement_kernels(KernelTable& table, cudaStream_t stream);
void add_packed_kernels(KernelTable& table, const Card& card);
void add_per_feature_kernels(KernelTable& table, const Card& card);
void add_pool_kernels(KernelTable& table, const Card& card);
void add_portable_kernels(KernelTable& table, cudaStream_t stream);
void add_product_kernels(KernelTable& table, cudaStream_t stream);
void add_recurrent_kernels(KernelTable& table, const Card& card);
void add_small_depthwise_kernels(KernelTable& table, const Card& card);
void add_sparse_kernels(KernelTable& table, cudaStream_t stream);
void add_sparse_learning_kernels(KernelTable& table, const Card& card);
void add_synapse_kernels(KernelTable& table, cudaStream_t stream);
void add_thin_weight_gradient_kernels(KernelTable& table, const Card& card);
void add_update_gradient_kernels(KernelTable& table, const Card& card);
void add_update_kernels(KernelTable& table, const Card& card);
void add_weight_gradient_kernels(KernelTable& table, const Card& card);

/// Returns a graph within the empty `graph` that runs only if the flag is set, or that graph itself before CUDA 13.
cudaGraph_t add_flagged_body(cudaGraph_t graph, int* flag);

/// Copies between any two layouts, by tiles where one is NHWC and the other NCHW.
void copy(cudaStream_t stream, const View<const void>& in, const View<void>& out, Blend blend);
void fill(cudaStream_t stream, const View<void>& out, float value, Blend blend);
inline Mover mover(cudaStream_t stream) { return {std::bind_front(copy, stream), std::bind_front(fill, stream)}; }

/// Copies by tiles, if one side has contiguous features and the other is packed NCHW. Returns whether it did.
bool try_permute(cudaStream_t stream, const View<const void>& in, const View<void>& out);

}  // namespace gsyn::cuda
