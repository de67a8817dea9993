# The compiler settings of every gsyn target, and gsyn_module, which makes a library of one folder.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_program(CCACHE ccache)
if(CCACHE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

add_library(gsyn_settings INTERFACE)
target_compile_features(gsyn_settings INTERFACE cxx_std_20)
set(CMAKE_CUDA_STANDARD 20)
target_include_directories(gsyn_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})

# Without contraction, neurons round alike on every CPU and on the GPU. Without traps and errno, loops vectorise.
set(cxx_options -Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off -fno-trapping-math -fno-math-errno)
set(cuda_options --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra)
if(GSYN_WERROR)
  list(APPEND cxx_options -Werror)
  list(APPEND cuda_options --Werror=all-warnings -Xcompiler=-Werror)
endif()
if(GSYN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  list(APPEND cxx_options ${sanitizers} -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  target_link_options(gsyn_settings INTERFACE ${sanitizers})
endif()
target_compile_options(gsyn_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

# gsyn_module([GROUP/]NAME [COLD] [SOURCES file... | [FOLDER folder] [EXCEPT file...]] [USES module...] [LIBRARIES target...])
# Without SOURCES, the module has the .cpp files of FOLDER, which defaults to GROUP/NAME.
# A COLD module has no loop over neurons, synapses or steps. Optimising it less saves a third of its compiling.
function(gsyn_module path)
  cmake_path(GET path FILENAME name)
  cmake_parse_arguments(module COLD FOLDER "SOURCES;EXCEPT;USES;LIBRARIES" ${ARGN})
  if(NOT module_FOLDER)
    set(module_FOLDER ${path})
  endif()
  if(NOT module_SOURCES)
    file(GLOB module_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${module_FOLDER}/*.cpp)
    list(TRANSFORM module_EXCEPT PREPEND ${module_FOLDER}/)
    list(REMOVE_ITEM module_SOURCES ${module_EXCEPT})
  endif()
  add_library(gsyn_${name} STATIC ${module_SOURCES})
  set_target_properties(gsyn_${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  if(module_COLD)
    target_compile_options(gsyn_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  list(TRANSFORM module_USES PREPEND gsyn_)
  target_link_libraries(gsyn_${name} PUBLIC gsyn_settings ${module_USES} PRIVATE fmt::fmt ${module_LIBRARIES})
endfunction()
