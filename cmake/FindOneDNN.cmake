# Defines OneDNN::dnnl. Debian's own package file for it fails without OpenCL, which gsyn does not use.

find_path(OneDNN_INCLUDE_DIR dnnl.hpp)
find_library(OneDNN_LIBRARY dnnl)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OneDNN REQUIRED_VARS OneDNN_LIBRARY OneDNN_INCLUDE_DIR)

if(OneDNN_FOUND AND NOT TARGET OneDNN::dnnl)
  add_library(OneDNN::dnnl INTERFACE IMPORTED)
  target_include_directories(OneDNN::dnnl INTERFACE ${OneDNN_INCLUDE_DIR})
  target_link_libraries(OneDNN::dnnl INTERFACE ${OneDNN_LIBRARY})
endif()
