#include "types/layers/transfer_keys.hpp"

#include <fmt/format.h>

namespace gsyn {

Key points_key() {
  return Key::custom(
             "points",
             "A piecewise transfer joins these by lines, and is flat beyond them. A repeated V is a jump, where "
             "the later A holds.",
             "2 to 16 pairs [V, A], in order of V")
      .optional("none");
}

Key slopes_key() {
  return Key::custom("slopes", "With these it goes on beyond the first point and the last.", "[below, above]")
      .optional("[0, 0]");
}

Keys transfer_keys(const std::string& usual) {
  return {Key::choice("transfer", std::string(thresholds_doc) + " A sigmoid is 1 / (1 + exp((threshold − V) / width)).",
                      {"linear", "soft", "hard", "firm", "sigmoid", "piecewise"})
              .fallback(usual),
          neuron_key("threshold", "The level of a threshold, or the middle of a sigmoid.").optional("0"),
          time_constant_key("width", "Of a firm threshold or a sigmoid.").optional("the threshold, or 1 for a sigmoid"),
          Key::boolean("signed", "Makes a threshold pass negative values too: f(−V) = −f(V).").optional("false"),
          Key::boolean("falling", "Turns a sigmoid into 1 less it.").optional("false"),
          points_key(),
          slopes_key(),
          neuron_key("min", "Clamps the result.").optional("no bound"),
          neuron_key("max", "Clamps the result.").optional("no bound")};
}

namespace {

void read_points(const Params& params, Transfer& transfer) {
  if (!params.has("points")) params.fail("transfer", "piecewise needs the key 'points'");
  const Value& list = params.value("points");
  if (list.items.size() < 2 || list.items.size() > transfer.points.size()) params.reject("points", list);
  for (std::size_t i = 0; i < transfer.points.size(); ++i) {
    const Value& pair = list.items[std::min(i, list.items.size() - 1)];
    if (pair.items.size() != 2) params.reject("points", pair);
    for (std::size_t axis = 0; axis < 2; ++axis) {
      if (!Key::number("", "").accepts(pair.items[axis])) params.reject("points", pair.items[axis]);
      transfer.points[i][axis] = static_cast<float>(*pair.items[axis].number());
    }
    if (i > 0 && transfer.points[i][0] < transfer.points[i - 1][0])
      params.fail("points", fmt::format("found V = {} after {}, expected the points in order of V",
                                        transfer.points[i][0], transfer.points[i - 1][0]));
  }
}

void read_slopes(const Params& params, Transfer& transfer) {
  const Value& pair = params.value("slopes");
  if (pair.items.size() != 2) params.reject("slopes", pair);
  for (std::size_t end = 0; end < 2; ++end) {
    if (!Key::number("", "").accepts(pair.items[end])) params.reject("slopes", pair.items[end]);
    const Value& point = end == 0 ? params.value("points").items.front() : params.value("points").items.back();
    const double slope = *pair.items[end].number();
    const double intercept = *point.items[1].number() - slope * *point.items[0].number();
    if (std::abs(intercept) > std::numeric_limits<float>::max())
      params.fail("slopes", "the line leaves float32's range");
    transfer.ends[end] = {static_cast<float>(slope), static_cast<float>(intercept)};
  }
}

}  // namespace

Transfer read_piecewise(const Params& params) {
  Transfer transfer{Transfer::Kind::piecewise};
  read_points(params, transfer);
  if (params.has("slopes")) read_slopes(params, transfer);
  if (params.has("max") && params.value("max").number()) transfer.most = params.single("max");
  return transfer;
}

NeuronBuilder<RateNeuron> read_transfer(const LayerKeys& keys) {
  NeuronBuilder<RateNeuron> builder(keys.layer);
  using Kind = Transfer::Kind;
  Transfer& transfer = builder.neuron.transfer;
  const std::string name = keys.params.text("transfer");
  transfer.kind = Kind::threshold;
  if (name == "linear") transfer.kind = Kind::linear;
  if (name == "soft") transfer.kind = Kind::soft;
  if (name == "sigmoid") transfer.kind = Kind::sigmoid;
  if (name == "piecewise") transfer.kind = Kind::piecewise;
  const bool is_threshold = transfer.kind == Kind::threshold || transfer.kind == Kind::soft;
  keys.only_for("threshold", is_threshold || name == "sigmoid", "a soft, hard, firm or sigmoid transfer");
  keys.only_for("width", name == "firm" || name == "sigmoid", "a firm or sigmoid transfer");
  keys.only_for("signed", is_threshold, "a soft, hard or firm transfer");
  for (const char* key : {"points", "slopes"}) keys.only_for(key, name == "piecewise", "a piecewise transfer");

  keys.only_for("falling", name == "sigmoid", "a sigmoid transfer");
  const bool falls = keys.params.has("falling") && keys.params.boolean("falling");
  const PerNeuron level = keys.or_else("threshold", 0);
  builder.set(transfer.threshold.level, level);
  transfer.threshold.two_sided = keys.params.has("signed") && keys.params.boolean("signed");
  if (transfer.threshold.two_sided && level.least() < 0)
    keys.params.fail("threshold", "a signed threshold cannot be negative");
  if (is_threshold) builder.set(transfer.threshold.slope, threshold_slope(keys, level));
  if (name == "sigmoid")
    builder.set(transfer.threshold.slope,
                PerNeuron::of([falls](double width) { return (falls ? -1 : 1) / width; }, keys.or_else("width", 1)));
  if (name == "piecewise") transfer = read_piecewise(keys.params);

  const PerNeuron least = keys.or_else("min", transfer.least);
  const PerNeuron most = keys.or_else("max", transfer.most);
  if (PerNeuron::of(std::minus(), most, least).least() < 0) keys.params.fail("max", "it lies below min");
  builder.set(transfer.least, least);
  builder.set(transfer.most, most);
  return builder;
}

}  // namespace gsyn
