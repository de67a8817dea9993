find_package(benchmark REQUIRED)
add_library(benchmark_timing STATIC timing.cpp)
target_link_libraries(benchmark_timing PUBLIC gsyn_cudakernels benchmark::benchmark)

add_executable(deliveries deliveries.cpp)
target_link_libraries(deliveries PRIVATE benchmark_timing gsyn_cpu fmt::fmt)

if(GSYN_HAS_CUDA)
  add_executable(bandwidth bandwidth.cpp)
  target_link_libraries(bandwidth PRIVATE benchmark_timing CUDA::cudart_static)
endif()
