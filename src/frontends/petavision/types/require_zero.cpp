#include <fmt/format.h>

#include "compute/ops/measure.hpp"
#include "core/diverged.hpp"
#include "core/text.hpp"
#include "frontends/petavision/types/types.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

class ZeroSink final : public Sink {
 public:
  ZeroSink(std::string complaint, bool waits) : complaint_(std::move(complaint)), waits_(waits) {}

  void consume(const Frame& frame) override {
    for (Index element = 0; element < frame.elements && neurons_ == 0; ++element) {
      neurons_ = static_cast<Index>(frame.figures[0][element * Measure::figure_count + Measure::l0]);
      std::tie(step_, element_) = std::pair(frame.step, element);
    }
    if (!waits_) finish();
  }
  std::vector<Index*> counts() override { return {&neurons_, &step_, &element_}; }
  ProbeResult finish() override {
    if (neurons_ == 0) return {"all zero"};
    throw Diverged(fmt::format("{}, first at step {} in {} neuron{} of batch element {}", complaint_, step_, neurons_,
                               neurons_ == 1 ? "" : "s", element_));
  }

 private:
  std::string complaint_;
  bool waits_;
  Index neurons_ = 0;
  Index step_ = 0;
  Index element_ = 0;
};

Observation build_require_zero(Params& params, const Probe& probe, const Model& model) {
  Watch watch = read_watch(params, model).watch;
  watch.reduction = {Measure{.floor = params.single("level")}, Measure::figures_of(model.simulation.batch)};
  Observation observation{{watch}, read_line_schedule(params, model)};
  observation.open = [complaint = fmt::format("probe {}: layer {} has activity beyond {:g}", quote(probe.name),
                                              quote(params.text("layer")), params.number("level")),
                      waits = params.text("fails") == "at_end"](const CreateFile& /*create*/) {
    return std::make_unique<ZeroSink>(complaint, waits);
  };
  return observation;
}

}  // namespace

void add_require_zero_probe(Registry& registry) {
  registry.probes.add(
      {"require_zero", "Fails the run, with status 1, if a layer has any activity.",
       Keys{watched_layer_key(),
            Key::number("level", "The largest absolute activity that still counts as 0.").fallback("0"),
            Key::choice("fails", "Whether activity stops the run `at_once`, or lets the run finish and fail `at_end`.",
                        {"at_once", "at_end"})
                .fallback("at_once"),
            Key::boolean("step_zero", "Also checks step 0, with `simulation.step_zero`.").optional("false")} +
           schedule_keys("With a value of N, the layer is checked on one step in N, which `at` chooses."),
       build_require_zero});
}

}  // namespace gsyn
