#include "probes/rows.hpp"

#include "probes/array_sink.hpp"
#include "probes/table_sink.hpp"

namespace gsyn {

void write_array(Observation& observation, const Probe& probe, const Model& model, const std::vector<Index>& row_shape,
                 const RowMaker& make) {
  const Index length = checked_count(row_shape);
  const bool by_sample = observation.rhythm.samples.has_value();
  std::vector<Index> shape = row_shape;
  if (!by_sample) shape.insert(shape.begin(), model.simulation.batch);
  const std::string file = probe.name + ".npy";
  const double rows = observation.rhythm.elements_within(model.simulation.steps, model.simulation.batch);
  observation.files = {{file, rows * static_cast<double>(length) * sizeof(float)}};
  observation.open = [=](const CreateFile& create) {
    const auto append = [=, row = std::vector<float>()](const Frame& frame, NpyWriter<>& writer) mutable {
      const Index rows_of_frame = by_sample ? frame.elements : 1;
      if (!make) return writer.append(rows_of_frame, frame.arrays[0].first(frame.elements * length));
      row.resize(frame.elements * length);
      for (Index element = 0; element < frame.elements; ++element) make(frame, element, &row[element * length]);
      writer.append(rows_of_frame, row);
    };
    return std::make_unique<ArraySink<>>(create, file, shape, append);
  };
}

void write_table(Observation& observation, const Params& params, const Probe& probe, const Model& model,
                 const std::vector<std::string>& columns, const RowMaker& make) {
  if (params.has("format") && params.text("format") == "npy")
    return write_array(observation, probe, model, {std::ssize(columns)}, make);
  constexpr double usual_field_bytes = 9;
  const std::string file = probe.name + ".csv";
  const double rows = observation.rhythm.elements_within(model.simulation.steps, model.simulation.batch);
  observation.files = {{file, rows * static_cast<double>(columns.size() + 1) * usual_field_bytes}};
  observation.open = [=, dt = model.simulation.dt,
                      by_sample = observation.rhythm.samples.has_value()](const CreateFile& create) {
    const auto append = [make, row = std::vector<float>(columns.size())](const Frame& frame, TableSink& table) mutable {
      for (Index element = 0; element < frame.elements; ++element) {
        make(frame, element, row.data());
        CsvWriter& writer = table.start_row(frame, element);
        for (const float value : row) writer.add(value);
        writer.end_row();
      }
    };
    return std::make_unique<TableSink>(create, file, dt, by_sample, columns, append);
  };
}

}  // namespace gsyn
