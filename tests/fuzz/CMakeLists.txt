# The fuzz targets without libFuzzer, on their seeds and a fixed set of mutations. scripts/fuzz does the real search.

add_library(fuzz_replay OBJECT replay.cpp)
target_link_libraries(fuzz_replay PRIVATE gsyn_core)

foreach(reader aedat dat equations hdf5_rows nmnist npy npy_events npz params pvp raw)
  add_executable(replay_${reader} ${reader}_target.cpp)
  target_link_libraries(replay_${reader} PRIVATE fuzz_replay gsyn_events gsyn_formats gsyn_neurons gsyn_petavision)
  add_test(NAME fuzz.${reader} COMMAND replay_${reader} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${reader})
endforeach()
