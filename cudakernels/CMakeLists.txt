if(NOT GSYN_HAS_CUDA)
  gsyn_module(cudakernels USES ops SOURCES no_cuda.cpp)
  return()
endif()

# These round exactly as the CPU does.
set(uncontracted_sources portable.cu learning.cu sparse/circuit_spikes.cu sparse/circuit_table.cu
  sparse/deliver.cu sparse/learning.cu)

# The static runtime loads the driver only when asked, so the program also starts on a machine without one.
gsyn_module(cudakernels USES ops LIBRARIES CUDA::cudart_static CUDNN::headers ${CMAKE_DL_LIBS} SOURCES
  checks.cpp conv_product.cu copy.cu cublas_dense.cpp cuda_backend.cpp cudnn_conv.cpp cudnn_features.cpp cudnn_pool.cpp
  cudnn_tensors.cpp depthwise.cu feature_tiles.cu feature_windows.cu general_conv.cu libraries.cpp movement.cu
  large_pool.cu packed.cu per_feature.cu permute.cu pool.cu small_depthwise.cu small_pool.cu small_unpool.cu synapses.cu
  coding/step.cu coding/tiling.cpp coding/weights.cu neurons/chain.cpp
  tiles/deliver.cu tiles/row_events.cu tiles/packing.cu tiles/tiling.cpp weight_slices.cu
  library_choice.cpp spike_gradient/gradient.cu spike_gradient/planes.cu thin/conv.cu thin/dense.cu
  thin/spikes.cu jit/compile.cpp jit/jit_kernel.cpp neurons/fused_update.cu neurons/neuron_form.cpp neurons/update.cu
  recurrent/mailbox.cu recurrent/tiling.cpp recurrent/update.cu recurrent/weights.cu sparse/circuit_steps.cpp
  training/activity_gradient.cu training/gradient_form.cpp training/pack_parts.cu training/update_gradient.cu
  training/weight_gradient.cu training/thin_weight_gradient.cu flagged_graph.cu product.cu nvidia_wheels.cpp
  shared_library.cpp trial.cu ${uncontracted_sources})
set_source_files_properties(${uncontracted_sources} PROPERTIES COMPILE_OPTIONS --fmad=false)
set_target_properties(gsyn_cudakernels PROPERTIES UNITY_BUILD OFF CUDA_ARCHITECTURES OFF)
target_compile_options(gsyn_cudakernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${architecture_options}>")

set(standard cudakernels/jit/standard.cuh)
gsyn_embed(gsyn_cudakernels update_headers ${standard} cudakernels/neurons/update.cuh)
gsyn_embed(gsyn_cudakernels block_headers ${standard} cudakernels/neurons/block_update.cuh)
gsyn_embed(gsyn_cudakernels tile_headers ${standard} cudakernels/neurons/epilogue.cuh cudakernels/tiles/tile_kernel.cuh)
gsyn_embed(gsyn_cudakernels coding_headers ${standard} cudakernels/coding/step.cuh)
gsyn_embed(gsyn_cudakernels reconstruct_headers ${standard} cudakernels/coding/reconstruct.cuh)
gsyn_embed(gsyn_cudakernels chain_headers ${standard} cudakernels/neurons/chain.cuh)
gsyn_embed(gsyn_cudakernels statement_headers ${standard} cudakernels/sparse/statements.cuh)
gsyn_embed(gsyn_cudakernels circuit_headers ${standard} cudakernels/sparse/circuit_kernel.cuh)
gsyn_embed(gsyn_cudakernels recurrent_headers ${standard} cudakernels/recurrent/kernel.cuh)
gsyn_embed(gsyn_cudakernels gradient_headers ${standard} cudakernels/training/loop_gradient.cuh)
