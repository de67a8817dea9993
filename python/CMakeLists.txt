# gsyn._core, which sees only the public headers. The package in gsyn/ gives it Python's manners.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_UNITY_BUILD OFF) # nanobind's own sources do not allow it
find_package(nanobind CONFIG REQUIRED)

# For the stable ABI, the part of nanobind that differs between Pythons comes from the package nanobind-backend.
if(SKBUILD_SABI_COMPONENT)
  set(backend BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NB_DOMAIN gsyn ${backend}
  function.cpp module.cpp ops.cpp simulation.cpp tensors.cpp)
target_link_libraries(_core PRIVATE gsyn::gsyn OpenMP::OpenMP_CXX)
target_compile_options(_core PRIVATE ${cxx_options})
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
nanobind_add_stub(core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)

install(TARGETS _core LIBRARY DESTINATION .)
if(SKBUILD)
  install(FILES _gsyn_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION .)
