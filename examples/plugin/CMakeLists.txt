cmake_minimum_required(VERSION 3.22)
project(depressing LANGUAGES CXX)

if(NOT TARGET gsyn::plugin)
  find_package(gsyn 0.1 REQUIRED)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)

include(CheckLanguage)
check_language(CUDA)
option(EXAMPLE_CUDA "Compile the CUDA kernels too, if there is a CUDA compiler" ON)

if(EXAMPLE_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80)
  endif()
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2) # These do not know that nvcc has C++20.
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
else()
  message(STATUS "The plugin will run only on the CPU")
  set_source_files_properties(depressing.cu PROPERTIES LANGUAGE CXX)
endif()

add_library(depressing MODULE depressing.cu)
target_link_libraries(depressing PRIVATE gsyn::plugin OpenMP::OpenMP_CXX)
# Without fused multiply-adds, both devices round alike.
target_compile_options(depressing PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=${OpenMP_CXX_FLAGS}>")

# The model names the library relative to itself.
configure_file(model.yaml model.yaml COPYONLY)
