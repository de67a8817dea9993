#include "types/inputs/source_keys.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "compute/ops/update.hpp"
#include "neurons/built_in.hpp"

namespace gsyn {
namespace {

// By InputNorm::Kind.
std::vector<std::string> norm_names() { return {"none", "mean", "standard", "range"}; }

}  // namespace

Keys source_keys() {
  return {
      Key::choice("normalise",
                  "Normalises the values x of each sample, or of each frame of a sequence. mean gives x − mean, "
                  "standard gives (x − mean) / standard deviation, and range gives (x − min) / (max − min). A frame of "
                  "equal values becomes 0.",
                  norm_names())
          .fallback("none"),
      Key::number("scale", "A factor for every value of the input, applied after normalise.").fallback("1"),
      Key::integer("hold", "The number of steps for which each sample, or each frame of a sequence, is shown.", 1)
          .fallback("1"),
      Key::custom(
          "samples",
          "The part of the source that is shown: the samples from start, counted from 0, up to but not including stop.",
          "[start, stop]")
          .optional("all"),
      Key::boolean("shuffle",
                   "Shows the samples in a new random order in each epoch. Inputs with equally many samples get the "
                   "same order, so if one of them is shuffled, each must state this key.")
          .fallback("false"),
      Key::integer("epochs",
                   "The number of passes through the samples. A run without simulation.steps ends after them.", 1)
          .fallback("1")};
}

Source read_source(Params& params, Index stored, Index frames, const Model& model) {
  const Index hold = params.integer("hold");
  if (frames > most_steps / hold)
    params.fail("hold", fmt::format("a sample of {} frames would last more than {} steps", frames, most_steps));
  params.stream("source");
  SampleStream stream{{stored, model.simulation.batch, hold * frames}, stored};
  if (params.has("samples")) {
    const Value& range = params.value("samples");
    if (range.items.size() != 2) params.reject("samples", range);
    stream.first = params.integer_in("samples", range.items[0], 0, stored - 1);
    const Index stop = params.integer_in("samples", range.items[1], stream.first + 1, stored);
    stream.schedule.samples = stop - stream.first;
    params.resolve("samples", Value::list(std::array{stream.first, stop}));
  }
  if (params.boolean("shuffle")) stream.shuffle = model.simulation.seed;
  return {.stream = stream,
          .epochs = params.integer("epochs"),
          .frame_steps = hold,
          .shuffles = params.boolean("shuffle"),
          .states_shuffle = params.given("shuffle")};
}

Dynamics showing(Source source) {
  return {.update = Update::of(equations::built_in_step("input")), .channels = {}, .source = std::move(source)};
}

std::optional<float> as_spike_height(float value) {
  return value > 0 && std::isnormal(value) ? std::optional(value) : std::nullopt;
}

InputNorm::InputNorm(const Params& params)
    : kind(static_cast<Kind>(params.lookup("normalise", "choice", Names(norm_names())))),
      scale(params.number("scale")) {}

bool InputNorm::apply(std::span<float> frame) const {
  const auto count = static_cast<double>(frame.size());
  double offset = 0;
  double spread = 1;
  if (kind == Kind::range) {
    const auto [least, most] = std::ranges::minmax(frame);
    offset = least;
    spread = static_cast<double>(most) - least;
  } else if (kind != Kind::none) {
    offset = std::accumulate(frame.begin(), frame.end(), 0.0) / count;
  }
  if (kind == Kind::standard) {
    const auto add_square = [offset](double sum, double value) { return sum + (value - offset) * (value - offset); };
    spread = std::sqrt(std::accumulate(frame.begin(), frame.end(), 0.0, add_square) / count);
  }
  const double factor = spread == 0 ? 0 : scale / spread;
  // The loop has no exit, so that it is vectorised.
  double too_large = 0;
  for (float& value : frame) {
    const double normalised = (value - offset) * factor;
    const double size = std::abs(normalised);
    if (size > std::numeric_limits<float>::max() && size <= std::numeric_limits<double>::max()) too_large = 1;
    value = static_cast<float>(normalised);
  }
  return too_large == 0;
}

}  // namespace gsyn
