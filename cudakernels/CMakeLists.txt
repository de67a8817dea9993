if(NOT GSYN_HAS_CUDA)
  gsyn_module(cudakernels USES ops SOURCES no_cuda.cpp)
  return()
endif()

set(neuron_sources tiles/advance.cu tiles/fused_integrator.cu tiles/fused_lif.cu tiles/fused_linear.cu update.cu)

# The static runtime loads the driver only when asked, so the program also starts on a machine without one.
gsyn_module(cudakernels USES ops LIBRARIES CUDA::cudart_static CUDA::cublas CUDNN::cudnn SOURCES
  checks.cpp cublas_dense.cpp cuda_backend.cpp cudnn_conv.cpp cudnn_pool.cpp cudnn_tensors.cpp libraries.cpp
  movement.cu permute.cu pool.cu tiles/deliver.cu tiles/row_events.cu tiles/packing.cu tiles/tiling.cpp
  ${neuron_sources})
set_source_files_properties(${neuron_sources} PROPERTIES COMPILE_OPTIONS --fmad=false)
