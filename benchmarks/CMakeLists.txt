find_package(benchmark REQUIRED)
add_library(benchmark_timing STATIC timing.cpp)
target_link_libraries(benchmark_timing PUBLIC gsyn_cpu gsyn_cudakernels benchmark::benchmark)

add_executable(deliveries deliveries.cpp)
target_link_libraries(deliveries PRIVATE benchmark_timing fmt::fmt)

add_executable(embedding embedding.cpp)
target_link_libraries(embedding PRIVATE benchmark_timing gsyn_embed)

add_executable(binning binning.cpp)
target_link_libraries(binning PRIVATE gsyn_events benchmark::benchmark fmt::fmt)

if(GSYN_HAS_CUDA)
  target_sources(benchmark_timing PRIVATE copy_rate.cpp)
  target_link_libraries(benchmark_timing PUBLIC CUDA::cudart_static)

  add_executable(against_libraries against_libraries.cpp)
  target_link_libraries(against_libraries PRIVATE benchmark_timing fmt::fmt)

  add_executable(stdp stdp.cpp)
  target_link_libraries(stdp PRIVATE benchmark_timing)

  add_executable(bandwidth bandwidth.cpp)
  target_link_libraries(bandwidth PRIVATE benchmark_timing)

  add_executable(operations operations.cpp)
  target_link_libraries(operations PRIVATE benchmark_timing gsyn_api fmt::fmt)
endif()
