find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_executable(unit_tests unit/components_test.cpp unit/core_test.cpp unit/params_test.cpp
  unit/spike_input_test.cpp unit/staging_test.cpp)
target_link_libraries(unit_tests PRIVATE gsyn_jobs fmt::fmt GTest::gmock GTest::gtest_main)

add_library(test_harness STATIC kernels/harness.cpp)
target_link_libraries(test_harness PUBLIC gsyn_cpu gsyn_cudakernels GTest::gmock)

add_executable(kernel_tests kernels/cases.cpp kernels/delivery_test.cpp kernels/gemm_test.cpp kernels/huge_test.cpp
  kernels/learning_test.cpp kernels/movement_test.cpp kernels/reference_test.cpp kernels/thin_test.cpp
  kernels/update_test.cpp)
target_link_libraries(kernel_tests PRIVATE gsyn_neurons test_harness GTest::gtest_main)

add_executable(ops_tests ops/arrays.cpp ops/context_test.cpp ops/errors_test.cpp ops/families.cpp ops/property_test.cpp
  ops/random_cases.cpp ops/stored_test.cpp ops/values_test.cpp)
target_link_libraries(ops_tests PRIVATE gsyn_api test_harness nlohmann_json::nlohmann_json GTest::gtest_main)
if(GSYN_HAS_CUDA)
  target_sources(ops_tests PRIVATE ops/stream_test.cpp)
  target_link_libraries(ops_tests PRIVATE CUDA::cudart_static)
endif()

set(EXAMPLE_CUDA ${GSYN_HAS_CUDA})
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/plugin plugin_example)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/host host_example)
foreach(example depressing host whole_model operations_example)
  target_link_libraries(${example} PRIVATE gsyn_settings)
endforeach()
add_subdirectory(plugins)
add_subdirectory(fuzz)

add_executable(embed_tests embed/connection_test.cpp embed/simulation_test.cpp)
target_link_libraries(embed_tests PRIVATE gsyn_embed test_harness fmt::fmt GTest::gtest_main)
target_compile_definitions(embed_tests PRIVATE DEPRESSING="$<TARGET_FILE:depressing>")
add_dependencies(embed_tests depressing)
if(GSYN_HAS_CUDA)
  target_sources(embed_tests PRIVATE embed/stream_test.cpp)
  target_link_libraries(embed_tests PRIVATE CUDA::cudart_static)
  target_link_libraries(gpu_host PRIVATE gsyn_settings)
endif()

set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
foreach(suite unit_tests kernel_tests ops_tests embed_tests)
  # Optimising the test code would double the build time and gain little.
  target_compile_options(${suite} PRIVATE -O1)
  gtest_discover_tests(${suite} ${discovery} TEST_FILTER "-Huge*")
endforeach()
# Each of these takes half of a large card.
gtest_discover_tests(kernel_tests ${discovery} TEST_FILTER "Huge*" PROPERTIES RUN_SERIAL ON)

if(GSYN_HAS_CUDA)
  add_executable(plan_for_card plans/plan_for_card.cpp)
  target_link_libraries(plan_for_card PRIVATE gsyn_cli CUDA::cudart_static)
  set_target_properties(plan_for_card PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

set(GSYN_PYTHON python3 CACHE STRING "A Python with NumPy, h5py, Pillow and pytest, for the command-line tests")
file(GLOB command_line_tests CONFIGURE_DEPENDS cli/test_*.py)
foreach(file ${command_line_tests})
  cmake_path(GET file STEM name)
  add_test(NAME cli.${name} COMMAND ${GSYN_PYTHON} -m pytest -q -p no:cacheprovider ${file})
  # The cost starts these long tests first.
  set_tests_properties(cli.${name} PROPERTIES
    COST 100 ENVIRONMENT "GSYN=$<TARGET_FILE:gsyn>;GSYN_SANITIZED=$<BOOL:${GSYN_SANITIZE}>")
endforeach()

add_test(NAME operations_example COMMAND operations_example)
# 54 · 6 + 63 · 7 + 90 · 10 + 99 · 11
set_tests_properties(operations_example PROPERTIES PASS_REGULAR_EXPRESSION "^54 63 90 99 and .* 2754\n")
