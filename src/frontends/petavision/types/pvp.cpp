#include <fmt/format.h>

#include <cmath>

#include "files/formats/pvp_writer.hpp"
#include "frontends/petavision/types/types.hpp"
#include "model/patch_order.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

// A frame is written on each step that has reached the next time, which then moves on once. All are in steps.
struct WriteTimes {
  double first = 0;
  double interval = 1;

  bool has_come(Index step, Index written) const {
    return static_cast<double>(step) >= first + static_cast<double>(written) * interval;
  }

  ProbeSchedule schedule(bool has_step_zero) const {
    constexpr auto most = static_cast<double>(most_steps);
    const double start = std::clamp(std::ceil(first), 0.0, most);
    const double steps = std::min(std::round(interval), most);
    ProbeSchedule found;
    if (steps >= 1 && (interval >= most || std::abs(interval - steps) < 1e-12 * steps) &&
        (start > 0 || has_step_zero)) {
      const auto period = static_cast<Index>(steps);
      found = ProbeSchedule::of({period, floor_mod(static_cast<Index>(start) - 1, period)});
    }
    found.at_initial_step = has_step_zero && start == 0;
    return found;
  }

  double count_within(Index steps) const {
    return std::max(std::floor((static_cast<double>(steps) - std::max(first, 0.0)) / std::max(interval, 1.0)) + 1, 0.0);
  }
};

using PvpAppend = std::function<void(const Frame&, double time, PvpWriter&)>;

struct PvpPlan {
  std::string file;
  PvpHeader header;
  WriteTimes times;
  double dt = 1;
  Index frames_each = 1;
  PvpAppend append;
};

class PvpSink final : public Sink {
 public:
  PvpSink(OutputFile file, PvpPlan plan) : plan_(std::move(plan)), file_(std::move(file)) {}

  void consume(const Frame& frame) override {
    if (!plan_.times.has_come(frame.step, writes_)) return;
    plan_.append(frame, static_cast<double>(frame.step) * plan_.dt, writer());
    ++writes_;
  }
  void flush() override { writer().flush(); }
  std::vector<Index*> counts() override { return {&writes_}; }
  ProbeResult finish() override {
    writer().close();
    return {fmt::format("{}, {} frames", plan_.file, writer().frames()), {{"rows", writer().frames()}}};
  }

 private:
  // A resumed run knows the count of its writes only after the sink is made.
  PvpWriter& writer() {
    if (!writer_) writer_.emplace(std::move(file_), plan_.header, writes_ * plan_.frames_each);
    return *writer_;
  }

  PvpPlan plan_;
  OutputFile file_;
  std::optional<PvpWriter> writer_;
  Index writes_ = 0;
};

void watch_activity(Params& params, const Model& model, Observation& observation, PvpPlan& plan) {
  const auto [watch, shape, chosen] = read_watch(params, model);
  if (shape.space[0] > 1) params.fail("layer", "a .pvp file has no third axis");
  observation.watches = {watch};
  plan.header.kind =
      params.has("sparse") && params.boolean("sparse") ? PvpHeader::Kind::sparse : PvpHeader::Kind::dense;
  std::tie(plan.header.ny, plan.header.nx, plan.header.nf) = std::tuple(shape.space[1], shape.space[2], shape.features);
  plan.frames_each = model.simulation.batch;
  plan.append = [](const Frame& frame, double time, PvpWriter& writer) {
    frame.read([&](Index /*first*/, std::span<const float> values) { writer.append_activity(time, values); });
  };
}

Variable weights_variable(const Params& params, const Connection& owner) {
  if (!params.has("last_change") || !params.boolean("last_change")) return {Variable::Kind::weights};
  for (std::size_t i = 0; owner.learning && i < owner.learning->arrays.size(); ++i) {
    if (owner.learning->arrays[i].name == "velocity") return {Variable::Kind::weights, Learning::first_array + i};
  }
  params.fail("last_change", "the connection must learn with momentum");
}

void watch_weights(const Params& params, const Model& model, Observation& observation, PvpPlan& plan) {
  const std::size_t named = read_watched_connection(params, model);
  const std::size_t first = model.owner_of(named);
  const Connection& owner = model.connections[first];
  const std::optional<PatchOrder> patches = patch_order_of(model, owner);
  if (!patches) params.fail("connection", "its windows are not the centred patches that a .pvp file holds");
  const WeightShape& shape = owner.lowered.weights->shape;
  Watch watch{first, weights_variable(params, owner), {}, shape.layout.extent};
  for (; watch.part < first + owner.sets; ++watch.part) observation.watches.push_back(watch);
  const bool turned = model.connections[named].type == "transpose";
  const PatchOrder order = *patches;
  const PatchGeometry written = turned ? order.geometry.transposed() : order.geometry;
  plan.header = header_of(written, owner.sets);
  plan.header.compressed = params.has("compressed") && params.boolean("compressed");
  plan.append = [=, sets = owner.sets](const Frame& frame, double time, PvpWriter& writer) {
    std::vector<float> all;
    for (Index set = 0; set < sets; ++set) {
      std::vector<float> values;
      frame.read(
          [&](Index /*first*/, std::span<const float> more) { values.insert(values.end(), more.begin(), more.end()); });
      values = stored_as_patches(order, shape, std::move(values));
      if (turned) values = transposed_patches(order.geometry, values);
      all.insert(all.end(), values.begin(), values.end());
    }
    writer.append_weights(time, all, written.shared ? std::vector<std::uint8_t>{} : live_entries(written));
  };
}

Observation build_pvp(Params& params, const Probe& probe, const Model& model) {
  const bool of_layer = params.has("layer");
  if (of_layer == params.has("connection")) params.fail("layer", "expected either this key or connection");
  for (const char* key : {"sparse", "compressed", "last_change"}) {
    if (params.has(key) && of_layer != (key == std::string("sparse")))
      params.fail(key, of_layer ? "this key is only for a connection" : "this key is only for a layer");
  }
  const double dt = model.simulation.dt;
  // A layer takes the nearest step, and weights wait for their time. Neither should hang on a rounding.
  const double slack = (of_layer ? 0.5 : 0) + 1e-7;
  const WriteTimes times{params.number("from") / dt - slack,
                         params.has("interval") ? params.number("interval") / dt : 1};
  Observation observation{{}, times.schedule(model.simulation.has_initial_step)};
  PvpPlan plan{probe.name + ".pvp", {}, times, dt, 1, {}};
  of_layer ? watch_activity(params, model, observation, plan) : watch_weights(params, model, observation, plan);
  params.about(of_layer ? "layer" : "connection", [&plan] { check_pvp_extents(plan.header); });
  const double frames = times.count_within(model.simulation.steps) * static_cast<double>(plan.frames_each);
  observation.files = {
      {plan.file, plan.header.is_sparse() ? 0 : frames * static_cast<double>(plan.header.frame_bytes())}};
  observation.open = [plan](const CreateFile& create) { return std::make_unique<PvpSink>(create(plan.file), plan); };
  return observation;
}

}  // namespace

void add_pvp_probe(Registry& registry) {
  registry.probes.add(
      {"pvp",
       "Writes a layer's activity or a connection's weights to NAME.pvp, PetaVision's format. A layer gives a frame "
       "for each batch element.",
       {watched_layer_key().optional("none"),
        Key::text("connection", "The connection to watch instead.", "a connection's name").optional("none"),
        Key::number("from", "The time of the first write.").non_negative().fallback("0"),
        Key::number("interval", "The time between writes. No step has two.").non_negative().optional("dt"),
        Key::boolean("sparse", "Lists only the activity that is not 0.").optional("false"),
        Key::boolean("compressed", "Writes each weight as one byte.").optional("false"),
        Key::boolean("last_change", "Writes the last change of the weights, which momentum carries on.")
            .optional("false")},
       build_pvp});
}

}  // namespace gsyn
