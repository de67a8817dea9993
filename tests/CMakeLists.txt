find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_executable(unit_tests unit/components_test.cpp unit/core_test.cpp unit/params_test.cpp unit/staging_test.cpp)
target_link_libraries(unit_tests PRIVATE gsyn_engine GTest::gmock GTest::gtest_main)

add_executable(kernel_tests kernels/cases.cpp kernels/delivery_test.cpp kernels/gather_test.cpp kernels/harness.cpp
  kernels/huge_test.cpp
  kernels/movement_test.cpp kernels/reference_test.cpp kernels/update_test.cpp)
target_link_libraries(kernel_tests PRIVATE gsyn_cpu gsyn_cudakernels GTest::gmock GTest::gtest_main)

foreach(suite unit_tests kernel_tests)
  # Optimising the test code would double the build time and gain little.
  target_compile_options(${suite} PRIVATE -O1)
  gtest_discover_tests(${suite} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endforeach()

set(GSYN_PYTHON python3 CACHE STRING "A Python with NumPy and pytest, for the command-line tests")
add_test(NAME command_line COMMAND ${GSYN_PYTHON} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/cli)
set_tests_properties(command_line PROPERTIES ENVIRONMENT "GSYN=$<TARGET_FILE:gsyn>;GSYN_SANITIZED=$<BOOL:${GSYN_SANITIZE}>")
