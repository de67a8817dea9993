# Plugins for tests/cli/test_plugins.py, which finds them beside the program.

# add_test_plugin(NAME SOURCE [DEFINITION...])
function(add_test_plugin name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE gsyn_settings)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
set_target_properties(depressing PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

if(NOT GSYN_HAS_CUDA)
  set_source_files_properties(every_kind.cu PROPERTIES LANGUAGE CXX)
endif()
add_test_plugin(every_kind every_kind.cu)
add_test_plugin(faulty faulty.cpp)
add_test_plugin(other_interface mismatched.cpp "INTERFACE=(interface_version+1)" MARK=Entry{}.library_mark)
add_test_plugin(other_library mismatched.cpp INTERFACE=interface_version MARK=1)
add_test_plugin(no_plugin mismatched.cpp INTERFACE=interface_version MARK=1 gsyn_plugin=something_else)
