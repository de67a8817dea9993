# cmake --install, the package for find_package(gsyn), and CPack. Nothing installed knows its own prefix.

include(CMakePackageConfigHelpers)

# Libraries are found where they were at the build, if that is no standard folder.
set_target_properties(gsyn gsyn_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(GSYN_PORTABLE)
  # OpenMP keeps its own name, so that PyTorch's copy can serve in its place.
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} openmp)
  install(FILES ${openmp} TYPE LIB RENAME libgomp.so.1)
  set_target_properties(gsyn gsyn_library PROPERTIES
    INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR} INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
install(TARGETS gsyn_library gsyn_headers EXPORT gsyn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(SKBUILD)
  install(TARGETS gsyn) # The command that pip installs starts it.
else()
  install(TARGETS gsyn EXPORT gsyn)
endif()
install(DIRECTORY include/gsyn TYPE INCLUDE)
install(DIRECTORY params examples DESTINATION ${CMAKE_INSTALL_DATADIR}/gsyn PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/gsyn)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/gsyn)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gsyn)
install(EXPORT gsyn NAMESPACE gsyn:: FILE gsynConfig.cmake DESTINATION ${package_folder})
# Programs written against a release work with every later one.
write_basic_package_version_file(gsynConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gsynConfigVersion.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The gsyn developers" CACHE STRING "The maintainer that the .deb names")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
