#include <fmt/format.h>

#include <cmath>

#include "frontends/petavision/types/types.hpp"
#include "frontends/petavision/types/weight_frames.hpp"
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
  params.about("layer", [&plan] { check_pvp_extents(plan.header); });
  plan.frames_each = model.simulation.batch;
  plan.append = [](const Frame& frame, double time, PvpWriter& writer) {
    frame.read([&](Index /*first*/, std::span<const float> values) { writer.append_activity(time, values); });
  };
}

void watch_weights(const Params& params, const Model& model, Observation& observation, PvpPlan& plan) {
  const auto is_set = [&params](const char* key) { return params.has(key) && params.boolean(key); };
  const std::size_t named = read_watched_connection(params, model);
  const WeightFrames frames =
      params.about("connection", [&] { return WeightFrames::of(model, named, is_set("compressed")); });
  const std::optional<std::size_t> array =
      is_set("last_change") ? learning_array(model.connections[frames.owner], "velocity") : 0;
  if (!array) params.fail("last_change", "the connection must learn with momentum");
  Watch watch{frames.owner, {Variable::Kind::weights, *array}, {}, frames.shape.layout.extent};
  for (; watch.part < frames.owner + frames.header.arbors; ++watch.part) observation.watches.push_back(watch);
  plan.header = frames.header;
  plan.append = [frames](const Frame& frame, double time, PvpWriter& writer) {
    frames.append(writer, time, [&frame](Index /*set*/) {
      std::vector<float> values;
      frame.read(
          [&](Index /*first*/, std::span<const float> more) { values.insert(values.end(), more.begin(), more.end()); });
      return values;
    });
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
       "Writes a layer's activity or a connection's weights to NAME.pvp, in PetaVision's format. Each write of a layer "
       "adds one frame for each batch element.",
       {watched_layer_key().optional("none"),
        Key::text("connection", "The connection whose weights are written. Give this key or `layer`.",
                  "a connection's name")
            .optional("none"),
        Key::number("from", "The time of the first write, in the unit of `dt`.").non_negative().fallback("0"),
        Key::number("interval", "The time between writes, in the unit of `dt`. A step has at most one write.")
            .non_negative()
            .optional("dt"),
        Key::boolean("sparse", "For a `layer`: writes a sparse .pvp file, which lists only the activity that is not 0.")
            .optional("false"),
        Key::boolean("compressed", "For a `connection`: writes each weight as one byte.").optional("false"),
        Key::boolean("last_change",
                     "For a `connection` that learns with momentum: writes the latest change of the weights in place "
                     "of the weights.")
            .optional("false")},
       build_pvp});
}

}  // namespace gsyn
