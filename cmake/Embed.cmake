# gsyn_embed(TARGET NAME HEADER...) gives the target `std::string_view gsyn::NAME()`: the text of the headers and of
# the project's headers that they include, in order, without their #include lines. It is for compiling at run time.

function(gsyn_gather header)
  if(header IN_LIST gathered)
    return()
  endif()
  list(APPEND gathered ${header})
  find_file(path ${header} PATHS ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} own)
  unset(path)
  string(REGEX MATCHALL "#include \"[^\"]+" includes "${own}")
  foreach(line ${includes})
    string(REPLACE "#include \"" "" included ${line})
    gsyn_gather(${included})
  endforeach()
  string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" own "${own}")
  set(gathered ${gathered} PARENT_SCOPE)
  set(text "${text}${own}" PARENT_SCOPE)
endfunction()

function(gsyn_embed target name)
  set(gathered "")
  set(text "")
  foreach(header ${ARGN})
    gsyn_gather(${header})
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[#include <string_view>
#pragma GCC diagnostic ignored "-Woverlength-strings"
namespace gsyn {
std::string_view @name@() { return R"embedded(@text@)embedded"; }
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
