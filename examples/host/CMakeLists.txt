cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

if(NOT TARGET gsyn::gsyn)
  find_package(gsyn 0.1 REQUIRED)
endif()

add_executable(host host.cpp)
target_link_libraries(host PRIVATE gsyn::gsyn)

add_executable(whole_model whole_model.cpp)
target_link_libraries(whole_model PRIVATE gsyn::gsyn)

add_executable(operations_example operations.cpp)
target_link_libraries(operations_example PRIVATE gsyn::gsyn)

include(CheckLanguage)
check_language(CUDA)
option(EXAMPLE_CUDA "Build for the GPU too, if there is a CUDA compiler" ON)
if(EXAMPLE_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80)
  endif()
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2) # These do not know that nvcc has C++20.
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  add_executable(gpu_host gpu_host.cu)
  target_link_libraries(gpu_host PRIVATE gsyn::gsyn)
  # Without fused multiply-adds, both hosts round alike.
  target_compile_options(gpu_host PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
endif()
