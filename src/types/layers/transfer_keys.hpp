#pragma once

#include "compute/neurons/rate.hpp"
#include "types/layers/neuron_keys.hpp"

namespace gsyn {

inline constexpr const char* thresholds_doc =
    "Each threshold gives 0 up to its level. Beyond it, soft gives V − threshold and hard gives V, and firm rises in a "
    "line to meet V at threshold + width.";

/// The slope of the Threshold that `transfer` and `width` describe.
inline PerNeuron threshold_slope(const LayerKeys& keys, const PerNeuron& level) {
  const std::string kind = keys.params.text("transfer");
  if (kind == "soft") return 1;
  static constexpr double steepest = std::numeric_limits<float>::max();
  if (kind == "hard") return steepest;
  if (level.least() < 0) keys.params.fail("threshold", "a firm threshold cannot be negative");
  if (!keys.params.has("width")) return 2;
  return PerNeuron::of([](double own, double width) { return std::min((own + width) / width, steepest); }, level,
                       keys["width"]);
}

Key points_key();
Key slopes_key();
Transfer read_piecewise(const Params& params);

Keys transfer_keys(const std::string& usual);
NeuronBuilder<RateNeuron> read_transfer(const LayerKeys& keys);

/// Gives a neuron the transfer that the keys describe. Returns the InitialOutput that shows its start through that.
template <class Neuron>
InitialOutput set_transfer(const LayerKeys& keys, NeuronBuilder<Neuron>& builder) {
  const NeuronBuilder<RateNeuron> plain = read_transfer(keys);
  builder.neuron.transfer = plain.neuron.transfer;
  InitialOutput initial{InitialOutput::Kind::shows_start, Update<RateNeuron>{plain.neuron}};
  const auto parameters = builder.neuron.transfer.parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i)
    initial.parameters.push_back(builder.vary(*parameters[i], plain.varied()[i]));
  return initial;
}

inline Key start_key() {
  return neuron_key("start",
                    "V before the first step, and after a restart. A file may have the batch as its first axis.")
      .optional("0");
}

}  // namespace gsyn
