# One library for each folder, lowest first.

gsyn_module(core)

gsyn_module(files/formats USES core LIBRARIES gsyn_with_lz4 gsyn_with_zstd ZLIB::ZLIB
  EXCEPT hdf5_file.cpp)
gsyn_module(hdf5 USES formats LIBRARIES HDF5::HDF5 SOURCES files/formats/hdf5_file.cpp)
gsyn_module(files/images USES formats LIBRARIES JPEG::JPEG PNG::PNG)
gsyn_module(files/events USES hdf5)
gsyn_module(files/params COLD USES formats LIBRARIES yaml-cpp::yaml-cpp)

gsyn_module(equations USES core)
gsyn_module(neurons COLD USES equations params)

gsyn_module(compute/wiring USES core LIBRARIES OpenMP::OpenMP_CXX)
gsyn_module(compute/ops USES equations wiring LIBRARIES OpenMP::OpenMP_CXX)
add_executable(write_loops compute/cpu/neurons/write_loops.cpp compute/cpu/neurons/loop_text.cpp)
target_link_libraries(write_loops PRIVATE gsyn_neurons fmt::fmt)
set(loops ${CMAKE_CURRENT_BINARY_DIR}/built_in_loops_0.cpp ${CMAKE_CURRENT_BINARY_DIR}/built_in_loops_1.cpp)
add_custom_command(OUTPUT ${loops} COMMAND write_loops ${loops} DEPENDS write_loops VERBATIM)
gsyn_module(cpu_neurons USES ops LIBRARIES ${CMAKE_DL_LIBS} FOLDER compute/cpu/neurons EXCEPT write_loops.cpp)
target_sources(gsyn_cpu_neurons PRIVATE ${loops} compute/cpu/vectors.cpp)
gsyn_embed(gsyn_cpu_neurons cpu_prelude compute/cpu/neurons/run.hpp)
gsyn_module(compute/cpu USES cpu_neurons LIBRARIES OpenMP::OpenMP_CXX EXCEPT onednn.cpp no_onednn.cpp vectors.cpp)
if(GSYN_HAS_ONEDNN)
  target_sources(gsyn_cpu PRIVATE compute/cpu/onednn.cpp)
  target_link_libraries(gsyn_cpu PRIVATE OneDNN::dnnl)
else()
  target_sources(gsyn_cpu PRIVATE compute/cpu/no_onednn.cpp)
endif()
# What is inlined into a kernel must not depend on the files beside it.
set_target_properties(gsyn_cpu gsyn_cpu_neurons PROPERTIES UNITY_BUILD OFF)

gsyn_module(model USES neurons ops LIBRARIES OpenMP::OpenMP_CXX)

gsyn_module(types/initialisers USES model)
gsyn_module(types/inputs USES events images model LIBRARIES OpenMP::OpenMP_CXX Threads::Threads)
gsyn_module(types/layers COLD USES initialisers inputs)
gsyn_module(types/learning COLD USES model)
gsyn_module(types/probes USES model)
gsyn_module(types/training USES inputs probes)

gsyn_module(frontends/petavision COLD USES images model)
gsyn_module(petavision_types USES layers probes FOLDER frontends/petavision/types)
gsyn_module(frontends/nir COLD USES hdf5 model)
gsyn_module(frontends/plugins USES connections probes LIBRARIES ${CMAKE_DL_LIBS})

gsyn_module(compiler/graph COLD USES model)
gsyn_module(compiler/lowering COLD USES graph)
gsyn_module(compiler/passes COLD USES graph LIBRARIES OpenMP::OpenMP_CXX)
gsyn_module(training_passes COLD USES passes FOLDER compiler/training)
gsyn_module(compiler/driver COLD USES lowering training_passes)

gsyn_module(results/output USES model LIBRARIES nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)
gsyn_module(results/report USES output LIBRARIES nlohmann_json::nlohmann_json PNG::PNG yaml-cpp::yaml-cpp)

gsyn_module(ranks USES core SOURCES runtime/ranks/collector.cpp runtime/ranks/group.cpp)
# Only the program takes this part, so a host's own MPI never meets gsyn's.
gsyn_module(world USES ranks FOLDER runtime/ranks EXCEPT collector.cpp group.cpp mpi.cpp no_mpi.cpp)
if(GSYN_HAS_MPI)
  target_sources(gsyn_world PRIVATE runtime/ranks/mpi.cpp)
  target_link_libraries(gsyn_world PRIVATE MPI::MPI_CXX)
else()
  target_sources(gsyn_world PRIVATE runtime/ranks/no_mpi.cpp)
endif()
gsyn_module(runtime/engine USES driver cpu cudakernels ranks LIBRARIES OpenMP::OpenMP_CXX)
gsyn_module(runtime/checkpoint USES engine hdf5 output LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)

gsyn_module(petavision_keys USES checkpoint petavision_types LIBRARIES nlohmann_json::nlohmann_json
  FOLDER frontends/petavision/keys)

gsyn_module(interfaces/api USES cpu cudakernels)
gsyn_module(interfaces/jobs USES checkpoint initialisers layers learning output petavision petavision_keys
  petavision_types plugins training LIBRARIES nlohmann_json::nlohmann_json)
gsyn_module(interfaces/embed USES api jobs nir report LIBRARIES nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
gsyn_module(interfaces/cli COLD USES jobs nir report world LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json
  EXCEPT main.cpp)
# gsyn demo finds the shipped models from the program's own place, in the build folder too.
file(RELATIVE_PATH data_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/gsyn)
target_compile_definitions(gsyn_cli PRIVATE GSYN_DATA_FROM_PROGRAM="${data_from_program}")
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/params ${PROJECT_BINARY_DIR}/params SYMBOLIC)
endif()

add_executable(gsyn interfaces/cli/main.cpp)
target_link_libraries(gsyn PRIVATE gsyn_cli)
set_target_properties(gsyn PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
