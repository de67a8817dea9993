# One library for each folder, lowest first. neurons/ has only headers, and lies between ops and the back ends.

gsyn_module(core SOURCES
  core/box.cpp core/error.cpp core/halo.cpp core/host_memory.cpp core/index.cpp core/layout.cpp core/shape.cpp
  core/components.cpp core/text.cpp)

gsyn_module(ranks USES core SOURCES ranks/collector.cpp ranks/group.cpp)
# Only the program takes this part, so a host's own MPI never meets gsyn's.
gsyn_module(world USES ranks SOURCES ranks/cores.cpp ranks/world.cpp)
if(GSYN_HAS_MPI)
  target_sources(gsyn_world PRIVATE ranks/mpi.cpp)
  target_link_libraries(gsyn_world PRIVATE MPI::MPI_CXX)
else()
  target_sources(gsyn_world PRIVATE ranks/no_mpi.cpp)
endif()

gsyn_module(ops USES core SOURCES
  ops/foreign.cpp ops/gather.cpp ops/gather_source.cpp ops/kernel_table.cpp ops/sparse.cpp ops/staging.cpp
  ops/synapses.cpp ops/window_cut.cpp)

gsyn_module(cpu USES ops LIBRARIES OpenMP::OpenMP_CXX SOURCES
  cpu/advance.cpp cpu/coding_step.cpp cpu/correlate.cpp cpu/cpu_backend.cpp cpu/elements.cpp cpu/event_delivery.cpp
  cpu/event_sums.cpp cpu/movement.cpp cpu/portable.cpp cpu/reference_feature_windows.cpp cpu/reference_linear.cpp
  cpu/reference_per_feature.cpp cpu/reference_pool.cpp cpu/sparse.cpp cpu/update.cpp cpu/vectors.cpp)
if(GSYN_HAS_ONEDNN)
  target_sources(gsyn_cpu PRIVATE cpu/onednn.cpp)
  target_link_libraries(gsyn_cpu PRIVATE OneDNN::dnnl)
else()
  target_sources(gsyn_cpu PRIVATE cpu/no_onednn.cpp)
endif()
# What is inlined into a kernel must not depend on the files beside it.
set_target_properties(gsyn_cpu PROPERTIES UNITY_BUILD OFF)

gsyn_module(api USES cpu cudakernels SOURCES
  api/arguments.cpp api/batch_norm.cpp api/bias.cpp api/call.cpp api/change_layout.cpp api/context.cpp api/conv.cpp
  api/feature_windows.cpp api/pool.cpp api/tensor.cpp api/windows.cpp api/workshop.cpp)

gsyn_module(formats USES core SOURCES
  formats/csv_writer.cpp formats/file.cpp formats/npy_header.cpp formats/npy_reader.cpp formats/pvp_header.cpp
  formats/pvp_reader.cpp formats/pvp_writer.cpp formats/sample_file.cpp formats/folder_search.cpp)

gsyn_module(hdf5 USES core LIBRARIES HDF5::HDF5 SOURCES formats/hdf5_handle.cpp)

gsyn_module(images USES formats LIBRARIES JPEG::JPEG PNG::PNG SOURCES
  images/fit.cpp images/image.cpp images/jpeg.cpp images/listing.cpp images/orientation.cpp images/png.cpp
  images/placement.cpp)

gsyn_module(events USES formats SOURCES
  events/aedat.cpp events/binning.cpp events/data_set.cpp events/nmnist.cpp events/npy_events.cpp events/readers.cpp)

gsyn_module(params USES formats LIBRARIES yaml-cpp::yaml-cpp SOURCES
  params/key.cpp params/overrides.cpp params/params.cpp params/sweep.cpp params/value.cpp params/yaml.cpp)

gsyn_module(model USES ops params LIBRARIES OpenMP::OpenMP_CXX SOURCES
  model/build_model.cpp model/fold_batch_norms.cpp model/gap_junctions.cpp model/plasticity_keys.cpp
  model/registry.cpp model/rhythm_keys.cpp model/samples.cpp model/synapse_lists.cpp model/typed_params.cpp
  model/weight_keys.cpp model/weights.cpp model/wire_connections.cpp
  model/layer_links.cpp model/linked_weights.cpp
  model/patch_order.cpp model/choose_split.cpp model/rank_model.cpp model/split.cpp model/tile_connections.cpp)

gsyn_module(initialisers USES model SOURCES initialisers/initialisers.cpp)
gsyn_module(layers USES events images model LIBRARIES OpenMP::OpenMP_CXX Threads::Threads SOURCES
  layers/conductance.cpp layers/firing_keys.cpp layers/images.cpp layers/input.cpp layers/lca.cpp
  layers/neuron_keys.cpp layers/rate.cpp layers/source_keys.cpp layers/spiking.cpp layers/decoding_ahead.cpp
  layers/frames.cpp layers/item_order.cpp layers/retina.cpp layers/time_scale.cpp layers/transfer_keys.cpp
  layers/array_reader.cpp layers/events.cpp layers/general_lif.cpp)
gsyn_module(learning USES model SOURCES learning/normalisers.cpp learning/rules.cpp)
gsyn_module(probes USES model SOURCES
  probes/accuracy.cpp probes/figures.cpp probes/record.cpp probes/rows.cpp probes/spikes.cpp probes/watch_keys.cpp
  probes/weights.cpp probes/log.cpp probes/pvp.cpp probes/sequence_sink.cpp)
gsyn_module(petavision USES model SOURCES
  petavision/column.cpp petavision/connections.cpp petavision/inputs.cpp petavision/layers.cpp petavision/plasticity.cpp
  petavision/pooling.cpp petavision/probes.cpp petavision/settings.cpp petavision/spiking.cpp petavision/starts.cpp
  petavision/survey.cpp petavision/syntax.cpp petavision/tokens.cpp petavision/transfer.cpp petavision/translate.cpp
  petavision/views.cpp petavision/vocabulary.cpp)
set_target_properties(gsyn_petavision PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
gsyn_module(nir USES hdf5 model LIBRARIES HDF5::HDF5 SOURCES
  nir/assumptions.cpp nir/draft.cpp nir/export.cpp nir/export_connections.cpp nir/export_layers.cpp nir/graph.cpp
  nir/graph_file.cpp nir/hdf5_group.cpp nir/import.cpp nir/import_inputs.cpp nir/import_neurons.cpp
  nir/import_stateless.cpp)
set_target_properties(gsyn_nir PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
gsyn_module(output USES model LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB SOURCES
  output/output_folder.cpp output/page_file.cpp)
gsyn_module(report USES output LIBRARIES nlohmann_json::nlohmann_json PNG::PNG yaml-cpp::yaml-cpp SOURCES
  report/bins.cpp report/confusion.cpp report/csv_reader.cpp report/diagram.cpp report/figures.cpp report/findings.cpp
  report/html.cpp report/logs.cpp report/page.cpp report/picture.cpp report/plots.cpp report/reconstructions.cpp
  report/recording.cpp report/recording_figures.cpp report/report.cpp report/run.cpp report/spike_lists.cpp
  report/sweep_table.cpp report/tables.cpp report/tiles.cpp report/values.cpp report/weights.cpp)

gsyn_module(engine USES model cpu cudakernels ranks SOURCES
  engine/coding_loop.cpp engine/device_choice.cpp engine/executor.cpp engine/learning_tasks.cpp
  engine/placement.cpp engine/plan.cpp engine/probe_tasks.cpp engine/program.cpp
  engine/queues.cpp engine/router.cpp engine/runner.cpp engine/strategy.cpp
  engine/courier.cpp engine/delivery_tasks.cpp engine/exchange.cpp engine/state.cpp engine/tap.cpp engine/task_list.cpp
  engine/layer_tasks.cpp engine/lone_deliveries.cpp)

gsyn_module(checkpoint USES engine hdf5 LIBRARIES HDF5::HDF5 ZLIB::ZLIB SOURCES
  checkpoint/arrays.cpp checkpoint/checksum.cpp checkpoint/hdf5_file.cpp checkpoint/identity.cpp checkpoint/series.cpp
  checkpoint/start_weights.cpp)

gsyn_module(plugins USES connections probes LIBRARIES ${CMAKE_DL_LIBS} SOURCES
  plugins/connection.cpp plugins/layer.cpp plugins/plugin_params.cpp plugins/plugins.cpp plugins/probe.cpp
  plugins/rule.cpp)

gsyn_module(jobs USES checkpoint initialisers layers learning output petavision plugins
  LIBRARIES nlohmann_json::nlohmann_json SOURCES
  jobs/built_in_types.cpp jobs/job.cpp jobs/job_folder.cpp jobs/learned_weights.cpp jobs/report.cpp jobs/request.cpp
  jobs/convert_arrays.cpp jobs/convert_model.cpp jobs/pvp_notes.cpp)

gsyn_module(embed USES api jobs LIBRARIES nlohmann_json::nlohmann_json SOURCES
  embed/arrays.cpp embed/connection.cpp embed/host_model.cpp embed/model_arrays.cpp embed/options.cpp
  embed/simulation.cpp)

gsyn_module(cli USES jobs nir report world LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json SOURCES
  cli/bench.cpp cli/check.cpp cli/command_line.cpp cli/list.cpp cli/plan_text.cpp cli/progress.cpp cli/run.cpp
  cli/summary.cpp cli/table.cpp cli/checkpointer.cpp cli/run_sweep.cpp cli/signals.cpp cli/threads.cpp
  cli/convert.cpp cli/report.cpp)

add_executable(gsyn cli/main.cpp)
target_link_libraries(gsyn PRIVATE gsyn_cli)
set_target_properties(gsyn PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
