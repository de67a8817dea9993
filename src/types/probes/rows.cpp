#include "types/probes/rows.hpp"

#include "model/schedule_keys.hpp"
#include "types/probes/array_sink.hpp"
#include "types/probes/table_sink.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {

namespace {

void write_rows(Observation& observation, const Probe& probe, const Model& model, std::vector<Index> shape,
                const ArraySink<>::Append& append) {
  const std::string file = probe.name + ".npy";
  const double rows = observation.schedule.elements_within(model.simulation.steps, model.simulation.batch);
  observation.files = {{file, rows * static_cast<double>(checked_count(shape)) * sizeof(float)}};
  if (!observation.schedule.samples) shape.insert(shape.begin(), model.simulation.batch);
  observation.open = [=](const CreateFile& create) {
    return std::make_unique<ArraySink<>>(create, file, shape, append);
  };
}

}  // namespace

void FileOrder::choose(const std::vector<Index>& places, Index among) {
  for (const Index place : places) chosen.emplace_back(place, std::ssize(chosen));
  std::ranges::sort(chosen);
  watched = among;
}

void FileOrder::read(const Frame& frame, Index elements, float* out, Index stride) const {
  if (!chosen.empty()) {
    return frame.read([&](Index first, std::span<const float> values) {
      for (Index element = first / watched; element < elements && element * watched < first + std::ssize(values);
           ++element) {
        const Index start = first - element * watched;
        for (auto next = std::ranges::lower_bound(chosen, std::pair(start, Index{0}));
             next != chosen.end() && next->first < start + std::ssize(values); ++next)
          out[element * stride + next->second] = values[next->first - start];
      }
    });
  }
  const Index length = checked_count(shape);
  const Index cells = length / leading_features;
  frame.read([&](Index first, std::span<const float> values) {
    const Index end = std::min(first + std::ssize(values), elements * length);
    for (Index i = first; i < end;) {
      float* row = out + i / length * stride;
      Index cell = i % length / leading_features;
      for (Index feature = i % leading_features; i < end && cell < cells; ++i) {
        row[feature * cells + cell] = values[i - first];
        if (++feature == leading_features) std::tie(feature, cell) = std::pair(0, cell + 1);
      }
    }
  });
}

void write_array(Observation& observation, const Probe& probe, const Model& model, const FileOrder& order,
                 double divisor) {
  const auto append = [length = checked_count(order.shape), order, divisor](const Frame& frame, NpyWriter<>& writer) {
    if (order.leading_features > 1 || !order.chosen.empty()) {
      std::vector<float> rows(frame.elements * length);
      order.read(frame, frame.elements, rows.data(), length);
      return writer.append(rows);
    }
    frame.read([&](Index first, std::span<const float> values) {
      values = values.first(std::clamp<Index>(frame.elements * length - first, 0, std::ssize(values)));
      if (values.empty()) return;
      if (divisor == 1) return writer.append(values);
      std::vector<float> divided(values.size());
      std::ranges::transform(values, divided.begin(), [=](float value) { return static_cast<float>(value / divisor); });
      writer.append(divided);
    });
  };
  write_rows(observation, probe, model, order.shape, append);
}

Keys table_keys() {
  return probe_schedule_keys(
             "When to write a row for each batch element: for a value of N, after steps N, 2N, 3N and so on; for "
             "`sample`, after each sample's last step.") +
         Keys{format_key("`csv` writes a table. `npy` writes only the measured values to NAME.npy, as [frames, batch, "
                         "columns], or as [samples, columns] with `every: sample`.")};
}

void write_table(Observation& observation, const Params& params, const Probe& probe, const Model& model,
                 const std::vector<std::string>& columns, const RowMaker& make) {
  if (params.has("format") && params.text("format") == "npy") {
    return write_rows(
        observation, probe, model, {std::ssize(columns)},
        [make, row = std::vector<float>(columns.size())](const Frame& frame, NpyWriter<>& writer) mutable {
          for (Index element = 0; element < frame.elements; ++element) {
            make(frame, element, row.data());
            writer.append(row);
          }
        });
  }
  constexpr double usual_field_bytes = 9;
  const std::string file = probe.name + ".csv";
  const double rows = observation.schedule.elements_within(model.simulation.steps, model.simulation.batch);
  observation.files = {{file, rows * static_cast<double>(columns.size() + 1) * usual_field_bytes}};
  observation.is_slow_to_write = true;
  observation.open = [=, dt = model.simulation.dt,
                      by_sample = observation.schedule.samples.has_value()](const CreateFile& create) {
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
