#include "types/layers/transfer_keys.hpp"

#include <fmt/format.h>

namespace gsyn {

Key points_key() {
  return Key::custom("points",
                     "For `transfer: piecewise`: the points that are joined by straight lines. Two points with the "
                     "same V make a jump, and the second point's A holds at that V.",
                     "2 to 16 pairs [V, A], in order of V")
      .optional("none");
}

Key slopes_key() {
  return Key::custom("slopes",
                     "For `transfer: piecewise`: the slopes of the function below the first of the `points` and above "
                     "the last.",
                     "[below, above]")
      .optional("[0, 0]");
}

Keys transfer_keys(const std::string& usual) {
  return {
      Key::choice("transfer",
                  std::string(thresholds_doc) +
                      " `linear` gives V, and `sigmoid` gives 1 / (1 + exp((threshold − V) / width)).",
                  {"linear", "soft", "hard", "firm", "sigmoid", "piecewise"})
          .fallback(usual),
      neuron_key("threshold",
                 "The V up to which a `soft`, `hard` or `firm` transfer gives 0, or at which a `sigmoid` gives 0.5.")
          .optional("0"),
      time_constant_key("width",
                        "For `transfer: firm`, the range of V over which A rises from 0 to V. For `transfer: sigmoid`, "
                        "the scale of V in 1 / (1 + exp((threshold − V) / width)).")
          .optional("the threshold, or 1 for a sigmoid"),
      Key::boolean(
          "signed",
          "Lets a `soft`, `hard` or `firm` transfer give negative activity too, with transfer(−V) = −transfer(V).")
          .optional("false"),
      Key::boolean("falling",
                   "For `transfer: sigmoid`: makes the activity fall from 1 to 0 as V rises, as A = 1 − sigmoid.")
          .optional("false"),
      points_key(),
      slopes_key(),
      neuron_key("min", "The lower bound on the activity, applied after `transfer`.").optional("no bound"),
      neuron_key("max", "The upper bound on the activity, applied after `transfer`.").optional("no bound")};
}

Transfer read_threshold(const LayerKeys& keys) {
  static constexpr double steepest = std::numeric_limits<float>::max();
  const std::string kind = keys.params.text("transfer");
  if (kind == "soft") return {"soft", {{"slope", 1}}};
  if (kind == "hard") return {"ramp", {{"slope", steepest}}};
  const PerNeuron level = keys.or_else("threshold", 0);
  if (level.least() < 0) keys.params.fail("threshold", "a firm threshold cannot be negative");
  const auto slope = [](double own, double width) { return std::min((own + width) / width, steepest); };
  return {"ramp", {{"slope", keys.params.has("width") ? PerNeuron::of(slope, level, keys["width"]) : 2}}};
}

Transfer read_piecewise(const Params& params) {
  if (!params.has("points")) params.fail("transfer", "piecewise needs the key 'points'");
  const auto pair_in = [&params](const char* key, const Value& pair) {
    if (pair.items.size() != 2) params.reject(key, pair);
    for (const Value& item : pair.items) {
      if (!Key::number("", "").accepts(item)) params.reject(key, item);
    }
    return std::array{*pair.items[0].number(), *pair.items[1].number()};
  };
  const Value& list = params.value("points");
  if (list.items.size() < 2 || list.items.size() > equations::most_points) params.reject("points", list);
  Transfer transfer{list.items.size() <= 4 ? "4 points" : "16 points"};
  double previous = -HUGE_VAL;
  // The last point is repeated.
  for (std::size_t i = 0; i < equations::most_points; ++i) {
    const auto [v, a] = pair_in("points", list.items[std::min(i, list.items.size() - 1)]);
    if (static_cast<float>(v) < static_cast<float>(previous))
      params.fail("points", fmt::format("found V = {} after {}, expected the points in order of V", v, previous));
    transfer.values.insert({{fmt::format("v{}", i), previous = v}, {fmt::format("a{}", i), a}});
  }
  for (std::size_t end = 0; end < 2 && params.has("slopes"); ++end) {
    const double slope = pair_in("slopes", params.value("slopes"))[end];
    const auto [v, a] = pair_in("points", end == 0 ? list.items.front() : list.items.back());
    if (std::abs(a - slope * v) > std::numeric_limits<float>::max())
      params.fail("slopes", "the line leaves float32's range");
    transfer.values[end == 0 ? "below" : "above"] = slope;
  }
  return transfer;
}

Transfer read_transfer(const LayerKeys& keys) {
  const Params& params = keys.params;
  const std::string name = params.text("transfer");
  const bool is_threshold = name == "soft" || name == "hard" || name == "firm";
  keys.only_for("threshold", is_threshold || name == "sigmoid", "a soft, hard, firm or sigmoid transfer");
  keys.only_for("width", name == "firm" || name == "sigmoid", "a firm or sigmoid transfer");
  keys.only_for("signed", is_threshold, "a soft, hard or firm transfer");
  for (const char* key : {"points", "slopes"}) keys.only_for(key, name == "piecewise", "a piecewise transfer");
  keys.only_for("falling", name == "sigmoid", "a sigmoid transfer");
  if (params.has("signed") && params.boolean("signed") && keys.or_else("threshold", 0).least() < 0)
    params.fail("threshold", "a signed threshold cannot be negative");
  if (PerNeuron::of(std::minus(), keys.or_else("max", HUGE_VAL), keys.or_else("min", -HUGE_VAL)).least() < 0)
    params.fail("max", "it lies below min");
  if (is_threshold) return read_threshold(keys);
  if (name == "piecewise") return read_piecewise(params);
  if (name == "linear") return {name};
  const PerNeuron sign = params.has("falling") && params.boolean("falling") ? -1 : 1;
  return {name, {{"slope", PerNeuron::of(std::divides(), sign, keys.or_else("width", 1))}}};
}

Dynamics dynamics_with(const LayerKeys& keys, const std::string& name, const Transfer& transfer,
                       equations::Choices choices) {
  choices["transfer"] = choices["threshold"] = transfer.form;
  return dynamics_of(keys, name, choices, transfer.values);
}

}  // namespace gsyn
