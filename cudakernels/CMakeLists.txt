if(NOT GSYN_HAS_CUDA)
  gsyn_module(cudakernels USES ops SOURCES no_cuda.cpp)
  return()
endif()

# The static runtime loads the driver only when asked, so the program also starts on a machine without one.
gsyn_module(cudakernels USES ops LIBRARIES CUDA::cudart_static CUDA::cublas CUDNN::cudnn SOURCES
  checks.cpp cublas_dense.cpp cuda_context.cpp cudnn_conv.cpp cudnn_pool.cpp cudnn_tensors.cpp libraries.cpp
  direct_conv.cu movement.cu permute.cu pool.cu update.cu)
set_source_files_properties(update.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
