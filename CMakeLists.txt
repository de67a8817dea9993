cmake_minimum_required(VERSION 3.22)

file(STRINGS include/gsyn/version.hpp version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(gsyn VERSION ${version} DESCRIPTION "A connection and delivery engine for layered spiking models" LANGUAGES C CXX)

set(GSYN_CUDA AUTO CACHE STRING "Build the GPU routes: AUTO, ON or OFF")
set(GSYN_MPI AUTO CACHE STRING "Build for several ranks: AUTO, ON or OFF")
set(GSYN_ONEDNN AUTO CACHE STRING "Build the onednn route: AUTO, ON or OFF")
option(GSYN_THIS_MACHINE "Build the GPU routes only for this machine's cards, and not at all without one" OFF)
option(GSYN_PORTABLE "Install OpenMP too, and name no folder of this machine, as the binary wheel needs" OFF)
option(GSYN_INSTALL "Add the rules for cmake --install and CPack" ${PROJECT_IS_TOP_LEVEL})
option(GSYN_PYTHON_MODULE "Build the Python module, as pip does" OFF)
option(GSYN_TESTS "Build the tests and benchmarks" OFF)
option(GSYN_WERROR "Treat warnings as errors" OFF)
option(GSYN_SANITIZE "Use the address and undefined-behaviour sanitizers" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# Most of the compiler's time goes into headers.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Dependencies)
include(Embed)
include(Modules)

add_subdirectory(src)
add_subdirectory(connections)
add_subdirectory(cudakernels)
include(PublicTargets)

if(GSYN_PYTHON_MODULE)
  add_subdirectory(python)
endif()
if(GSYN_INSTALL)
  include(Install)
endif()

if(GSYN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
