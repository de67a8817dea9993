# What users link. They get the public headers, and none of gsyn's own flags, folders or dependencies.

# For plugins, which need no library.
add_library(gsyn_headers INTERFACE)
target_include_directories(gsyn_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(gsyn_headers INTERFACE cxx_std_20)
set_target_properties(gsyn_headers PROPERTIES EXPORT_NAME plugin)
add_library(gsyn::plugin ALIAS gsyn_headers)

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(gsyn_library SHARED $<TARGET_OBJECTS:gsyn_api> $<TARGET_OBJECTS:gsyn_embed>)
target_link_libraries(gsyn_library PUBLIC gsyn_headers PRIVATE gsyn_embed)
target_link_options(gsyn_library PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed LINKER:--no-undefined)
set_target_properties(gsyn_library PROPERTIES OUTPUT_NAME gsyn EXPORT_NAME gsyn LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)
# A wheel has no links, and would hold the library once for each of its names.
if(NOT SKBUILD)
  set_target_properties(gsyn_library PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
add_library(gsyn::gsyn ALIAS gsyn_library)
add_executable(gsyn::program ALIAS gsyn)
set_target_properties(gsyn PROPERTIES EXPORT_NAME program)
