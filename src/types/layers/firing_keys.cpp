#include "types/layers/firing_keys.hpp"

#include <fmt/core.h>

namespace gsyn {
namespace {

// A float counts them down.
constexpr double most_refractory_steps = 0x1p24;

PerNeuron read_reset(const LayerKeys& keys) {
  const Value& value = keys.params.value("reset");
  if (value.text == "zero") return 0;
  if (value.text == "rest" || value.text == "subtract") return keys["rest"];
  if (!neuron_key("", "").accepts(value)) keys.params.reject("reset", value);
  return keys["reset"];
}

PerNeuron read_refractory(const LayerKeys& keys) {
  const PerNeuron steps = PerNeuron::of(std::divides(), keys["refractory"], PerNeuron(keys.dt));
  if (steps.most() > most_refractory_steps)
    keys.params.fail("refractory", fmt::format("it lasts {:g} steps, expected at most 2^24", steps.most()));
  constexpr double noticeable = 1e-3;
  if (PerNeuron::of([](double own) { return std::abs(own - std::round(own)); }, steps).most() > noticeable &&
      !keys.params.value("refractory").is(Value::Kind::map))
    keys.params.warn("refractory", fmt::format("refractory is rounded to whole steps of {}", keys.dt));
  return PerNeuron::of([&keys](double own) { return std::round(own) * keys.dt; }, steps);
}

}  // namespace

Keys firing_keys(const std::string& threshold, const std::string& rest, const std::string& refractory) {
  return {neuron_key("threshold", "A neuron fires when its potential V reaches this value.").fallback(threshold),
          neuron_key("rest", "The resting potential, to which V decays without input.").fallback(rest),
          Key::custom(
              "reset",
              "The value to which V is set after a spike. With `subtract`, V is lowered by threshold − rest instead.",
              "rest, zero, subtract, a number, or a list, distribution or .npy file", {"rest", "zero", "subtract"})
              .fallback("rest"),
          size_key("refractory",
                   "The time after a spike during which V is held and the neuron cannot fire, in the unit of `dt` and "
                   "rounded to whole steps.")
              .fallback(refractory),
          start_key().optional("rest")};
}

ParameterValues read_firing(const LayerKeys& keys) {
  return {{"reset", read_reset(keys)},
          {"subtracts", keys.params.text("reset") == "subtract" ? 1 : 0},
          {"refractory", read_refractory(keys)}};
}

}  // namespace gsyn
