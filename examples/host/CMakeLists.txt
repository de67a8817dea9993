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
