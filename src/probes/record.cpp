#include <fmt/core.h>

#include "core/text.hpp"
#include "formats/npy_writer.hpp"
#include "probes/followed_input.hpp"
#include "probes/probes.hpp"

namespace gsyn {
namespace {

class Recorder final : public Sink {
 public:
  Recorder(const CreateFile& create, std::string file, std::vector<Index> row_shape, Index sample_values)
      : file_(std::move(file)), writer_(create(file_), std::move(row_shape)), sample_values_(sample_values) {}

  void consume(const Frame& frame) override {
    if (frame.samples == 0) return writer_.append(1, frame.values);
    writer_.append(frame.samples, frame.values.first(frame.samples * sample_values_));
  }

  void flush() override { writer_.flush(); }

  ProbeResult finish() override {
    writer_.close();
    return {fmt::format("{} {}", file_, format_list(writer_.shape())), {{"rows", writer_.shape().front()}}};
  }

 private:
  std::string file_;
  NpyWriter writer_;
  Index sample_values_;
};

Variable read_variable(const Params& params, const Dynamics& dynamics) {
  std::vector<std::string> names{"activity"};
  names.insert(names.end(), dynamics.states.begin(), dynamics.states.end());
  names.insert(names.end(), dynamics.channels.begin(), dynamics.channels.end());
  const std::size_t position = params.lookup("variable", "variable", Names(names));
  if (position == 0) return {};
  if (position <= dynamics.states.size()) return {Variable::Kind::state, position - 1};
  return {Variable::Kind::channel, position - 1 - dynamics.states.size()};
}

// Gives the region's shape, and its corner in `origin`.
Shape read_region(Params& params, const Shape& layer, Dims& origin) {
  if (!params.has("region")) return layer;
  std::vector<std::string> axes{"z", "y", "x", "features"};
  axes.erase(axes.begin(), axes.begin() + layer.first_axis());
  std::vector<Index> extents = layer.extents();
  std::array<Index, spatial_axes + 1> corner{};
  const Value& region = params.value("region");
  if (!region.is(Value::Kind::map)) params.reject("region", region);
  Value resolved = Value::map();
  for (const Entry& entry : region.entries) {
    const auto axis = std::find(axes.begin(), axes.end(), entry.key) - axes.begin();
    if (axis == std::ssize(axes)) {
      throw InputError(entry.place, params.subject() + ": region: " + unknown_key_message(entry, axes));
    }
    if (entry.value.items.size() != 2) params.reject("region", entry.value);
    const Index start = params.integer_in("region", entry.value.items[0], 0, extents[axis] - 1);
    const Index stop = params.integer_in("region", entry.value.items[1], start + 1, extents[axis]);
    corner[layer.first_axis() + axis] = start;
    extents[axis] = stop - start;
    resolved.set(entry.key, Value::list(std::array{start, stop}));
  }
  params.resolve("region", resolved);
  origin = {0, corner[0], corner[1], corner[2], corner[3]};
  return Shape::of(extents);
}

Observation build(Params& params, const Probe& probe, const Model& model) {
  const Layer& layer = model.layers[probe.layer];
  Observation observation{read_variable(params, layer.dynamics)};
  const Shape region = read_region(params, layer.shape, observation.origin);
  observation.extent = region.batched(model.simulation.batch);
  std::vector<Index> row_shape = region.extents();
  if (params.text("every") == "sample") {
    follow_samples(params, "every", probe, model, observation);
  } else {
    observation.period = params.integer_in("every", params.value("every"), 1, most_steps);
    params.resolve("every", Value::scalar(std::to_string(observation.period)));
    if (params.has("input")) params.fail("input", "this key is only for 'every: sample'");
    row_shape.insert(row_shape.begin(), model.simulation.batch);
  }
  const std::string file = probe.name + ".npy";
  const Index frames = model.simulation.steps / observation.period;
  double samples = static_cast<double>(frames) * static_cast<double>(model.simulation.batch);
  if (const auto& schedule = observation.samples) {
    const Index short_batches = frames / schedule->rounds();
    samples -= static_cast<double>(short_batches) *
               static_cast<double>(schedule->rounds() * schedule->batch - schedule->samples);
  }
  observation.files = {{file, samples * static_cast<double>(region.neurons()) * sizeof(float)}};
  observation.open = [=](const CreateFile& create) {
    return std::make_unique<Recorder>(create, file, row_shape, region.neurons());
  };
  return observation;
}

}  // namespace

void add_record_probe(Registry& registry) {
  registry.probes.add(
      {"record",
       "Streams an array of a layer to NAME.npy in the output folder, as float32.",
       {Key::text("variable", "A state is taken after the step's reset, and a channel after all its deliveries.",
                  "activity, a state such as v, or a channel")
            .fallback("activity"),
        Key::custom("every",
                    "N gives [frames, batch, …shape] after steps N, 2N, …; sample gives [samples, …shape] at each "
                    "sample's last step.",
                    "a number of steps, or sample", {"sample"})
            .fallback("1"),
        Key::custom("region", "As in Python, the stop is left out: {y: [0, 4], features: [8, 16]}.",
                    "[start, stop] for any of z, y, x and features")
            .optional("the whole layer"),
        followed_input_key()},
       build});
}

}  // namespace gsyn
