#include "connections/wiring_keys.hpp"

#include <fmt/core.h>

#include "compute/wiring/degrees.hpp"
#include "connections/shape_rules.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "model/times.hpp"
#include "model/typed_params.hpp"

namespace gsyn {
namespace {

using Kind = WiringRule::Kind;
using KeyNames = std::initializer_list<const char*>;

void refuse_keys(const Params& params, KeyNames keys, const std::string& reason) {
  for (const char* key : keys) {
    if (params.has(key)) params.fail(key, "this key has no use, since " + reason);
  }
}

// The one of these keys that the params have, or nothing.
std::string one_of(const Params& params, KeyNames keys) {
  std::string found;
  for (const char* key : keys) {
    if (params.has(key) && !found.empty()) params.fail(key, fmt::format("give this key or {}, not both", found));
    if (params.has(key)) found = key;
  }
  return found;
}

void require_room(double synapses, double host_bytes) {
  if (synapses > Wiring::most_synapses)
    throw InputError(fmt::format("it gives {:.3g} synapses, expected at most 2^34", synapses));
  if (const auto available = static_cast<double>(available_host_bytes()); host_bytes > available) {
    throw InputError(fmt::format("its {:.3g} synapses need {} of main memory, and {} are free", synapses,
                                 format_size(host_bytes), format_size(available)));
  }
}

Wired read_synapses(const std::filesystem::path& path, const Shape& pre, const Shape& post) {
  NpyReader reader(path);
  const std::vector<Index>& shape = reader.shape();
  if (shape.size() != 2 || shape[1] < 2 || shape[1] > 4) {
    throw InputError(
        fmt::format("{} has shape {}, expected a row for each synapse and 2 to 4 columns: pre, post, weight, delay",
                    quote(path.string()), format_list(shape)));
  }
  const auto rows = static_cast<double>(shape[0]);
  require_room(rows,
               rows * (sizeof(SynapseEntry) + sizeof(float)) + static_cast<double>(post.neurons()) * sizeof(Index));
  const Index columns = shape[1];
  std::vector<SynapseEntry> entries(shape[0]);
  std::optional<std::vector<float>> weights;
  if (columns > 2) weights.emplace(shape[0]);
  reader.for_each_value<double>([&](Index index, double value) {
    const Index row = index / columns;
    const auto refuse = [&](const char* what, const std::string& expected) {
      throw InputError(
          fmt::format("{} has the {} {} in row {}, expected {}", quote(path.string()), what, value, row, expected));
    };
    const auto whole = [&](const char* what, Index most) {
      if (!(value >= 0 && value <= static_cast<double>(most) && value == std::floor(value)))
        refuse(what, fmt::format("a whole number from 0 to {}", most));
      return static_cast<std::int32_t>(value);
    };
    if (index % columns == 0) entries[row].pre = whole("pre neuron", pre.neurons() - 1);
    if (index % columns == 1) entries[row].post = whole("post neuron", post.neurons() - 1);
    if (index % columns == 3) entries[row].delay = whole("delay", Wiring::longest_delay);
    if (index % columns != 2) return;
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) refuse("weight", "a finite float32 number");
    (*weights)[row] = static_cast<float>(value);
  });
  return {{pre.batched(1), post.batched(1), std::move(entries)}, std::move(weights)};
}

Wired from_file(Params& params, const BuildContext& context) {
  refuse_keys(params, {"probability", "indegree", "outdegree", "total", "repeats", "sigma", "self_connections"},
              "the synapses come from a file");
  const std::filesystem::path path = params.file("synapses");
  Wired listed = params.about("synapses", [&] { return read_synapses(path, context.pre.shape, context.post.shape); });
  if (listed.weights) refuse_keys(params, {"weights"}, quote(path.string()) + " has a column of weights");
  if (NpyReader(path).shape()[1] == 4)
    refuse_keys(params, {"delay_range", "delays", "delay_times"}, quote(path.string()) + " has a column of delays");
  return listed;
}

double expected_by_chance(const WiringRule& rule) {
  double count = rule.probability * static_cast<double>(rule.pre.f) * static_cast<double>(rule.post.per_sample());
  const double width = rule.sigma > 0 ? std::max(rule.sigma * std::sqrt(2 * std::numbers::pi), 1.0) : HUGE_VAL;
  for (const Index length : rule.pre.space()) count *= std::min(static_cast<double>(length), width);
  return count;
}

// `key` says how many synapses there are.
Wiring draw(WiringRule rule, const std::string& key, double number, const SharedWork& shared) {
  const auto of_pre = static_cast<double>(rule.pre.per_sample());
  const auto of_post = static_cast<double>(rule.post.per_sample());
  if (key == "outdegree") rule.strata = strata_for(rule, static_cast<Index>(number));
  const double host_bytes =
      2 * sizeof(Index) * (of_post + (key == "outdegree" ? of_pre * static_cast<double>(rule.strata) : 0));
  if (key == "probability" && !rule.repeats) {
    require_room(expected_by_chance(rule), host_bytes);
    return {rule, shared};
  }
  rule.kind = key == "outdegree" ? Kind::by_pre : Kind::by_post;
  const double groups = rule.kind == Kind::by_pre ? of_pre : of_post;
  const double pairs = groups * static_cast<double>(rule.candidates());
  const bool is_degree = key.ends_with("degree");
  double total = is_degree ? number * groups : number;
  // So many draws leave a pair out with the chance 1 − probability.
  if (key == "probability")
    total = pairs <= 1 ? std::round(number * pairs) : std::round(std::log1p(-number) / std::log1p(-1 / pairs));
  if (total > pairs && (!rule.repeats || pairs == 0)) {
    throw InputError(fmt::format("found {:.0f}, and there are only {:.0f} {}{}", number,
                                 is_degree ? pairs / groups : pairs, is_degree ? "partners" : "pairs",
                                 pairs > 0 ? "; with repeats: true, a pair may have several synapses" : ""));
  }
  require_room(total, host_bytes);
  if (key == "outdegree") return {rule, draw_strata_counts(rule, static_cast<Index>(number), shared), shared};
  if (is_degree) return {rule, std::vector(static_cast<std::size_t>(groups), static_cast<Index>(number)), shared};
  return {rule, draw_indegrees(rule, static_cast<Index>(total)), shared};
}

Wiring drawn(const Params& params, const BuildContext& context) {
  const std::string key = one_of(params, {"probability", "indegree", "outdegree", "total"});
  if (key.empty())
    params.fail("probability", "a sparse connection needs this key, indegree, outdegree, total, or a file of synapses");
  WiringRule rule{Kind::chance, context.pre.shape.batched(1), context.post.shape.batched(1),
                  RandomStream(context.model.simulation.seed, context.connection.name + "/synapses")};
  rule.repeats = params.has("repeats") && params.boolean("repeats");
  if (key == "probability") rule.probability = params.number(key);
  if (rule.probability > 1 || (rule.probability == 1 && rule.repeats)) {
    params.fail(key, fmt::format("found {}, expected 0 to {}", rule.probability,
                                 rule.repeats ? "below 1, since pairs may repeat" : "1"));
  }
  if (params.has("sigma")) {
    if (key != "probability" || rule.repeats) params.fail("sigma", "it is for a probability without repeats");
    require_same_axes(params, context, "sigma needs a distance");
    rule.sigma = params.number("sigma");
    rule.wraps = context.pre.border.rule == Border::Rule::wrap;
  }
  rule.skips_self = params.has("self_connections") && !params.boolean("self_connections");
  if (rule.skips_self && context.pre.shape != context.post.shape)
    refuse_shapes(params, context, "the same shape", "self_connections");
  return params.about(key, [&] { return draw(rule, key, params.number(key), context.shared_work); });
}

void draw_delays(Params& params, const BuildContext& context, Wiring& wiring) {
  const std::string key = one_of(params, {"delay_range", "delays", "delay_times"});
  if (key.empty()) return;
  const Value& value = params.value(key);
  const RandomStream random(context.model.simulation.seed, context.connection.name + "/delay_range");
  if (key == "delay_range") {
    if (value.items.size() != 2) params.reject(key, value);
    const Index least = params.integer_in(key, value.items[0], 0, Wiring::longest_delay);
    const Index most = params.integer_in(key, value.items[1], least, Wiring::longest_delay);
    params.resolve(key, Value::list(std::array{least, most}));
    return wiring.draw_delays(static_cast<std::int32_t>(least), static_cast<std::int32_t>(most), random);
  }
  if (!value.is(Value::Kind::map)) params.reject(key, value);
  TypedParams own(context.registry.initialisers, value, params.subject() + ": " + key, value.location, params.scope());
  const WeightFormula formula = own.type->build(own.params, WeightShape::flat(wiring.count(), "synapses"), random);
  params.resolve(key, own.params.resolved());
  // Every initialiser that takes a flat shape is one.
  const Distribution& times = *formula.target<Distribution>();
  params.about(key, [&] { wiring.draw_delays(times, key == "delays" ? 1 : context.model.simulation.dt); });
}

}  // namespace

Keys pair_keys() {
  const auto count = [](const char* name, const char* doc) {
    return Key::integer(name, doc, 0, Wiring::most_synapses).optional("unused");
  };
  return {
      Key::number("probability",
                  "The probability, from 0 to 1, that a pre neuron has a synapse onto a post neuron. With `sigma`, the "
                  "probability at a distance of 0.")
          .non_negative()
          .optional("unused"),
      count("indegree", "The exact number of synapses onto each post neuron, from pre neurons drawn at random."),
      count("outdegree", "The exact number of synapses from each pre neuron, onto post neurons drawn at random."),
      count("total", "The exact number of synapses in the connection, between pairs of neurons drawn at random."),
      Key::boolean("repeats",
                   "Whether a pair of neurons may have several synapses. If so, `probability` sets the total number of "
                   "synapses such that a pair has at least one with that probability.")
          .optional("false"),
      Key::number("sigma",
                  "Multiplies `probability` by exp(−r² / (2 · sigma²)) at a distance of r pre cells, and by 0 beyond 5 "
                  "· sigma along any axis. If the pre layer has `border: wrap`, distances wrap around its edges.")
          .positive()
          .optional("the same probability at any distance"),
      Key::boolean("self_connections",
                   "Whether a synapse may be drawn from a neuron onto the neuron of the same number.")
          .optional("true"),
      Key::text(
          "synapses",
          "The synapses, in place of drawn ones. Each row is [pre neuron, post neuron], optionally followed by the "
          "weight and then the delay in steps. Neurons are numbered from 0, with the features running fastest.",
          "a .npy file")
          .optional("drawn")};
}

Keys synapse_delay_keys() {
  return {Key::custom("delay_range",
                      "Draws each synapse's own delay uniformly from this range of steps, both ends included. The "
                      "connection's `delay` is added.",
                      "[least, most]")
              .optional("the fourth column of `synapses`, or 0"),
          Key::custom("delay_time_range",
                      "Draws each synapse's own delay uniformly from this range of times, in the unit of `dt` and "
                      "rounded to whole steps. Give this key or `delay_range`.",
                      "[least, most]")
              .optional("as `delay_range` says"),
          Key::custom("delays",
                      "Draws each synapse's own delay, in steps, from this distribution. A draw is rounded to the "
                      "nearest whole step, and is at least 0.",
                      "an initialiser")
              .optional("as `delay_range` says"),
          Key::custom("delay_times",
                      "Draws each synapse's own delay, in the unit of `dt`, from this distribution. A draw is rounded "
                      "to the nearest whole step, and is at least 0.",
                      "an initialiser")
              .optional("as `delay_range` says")};
}

Wired read_wiring(Params& params, const BuildContext& context) {
  if (std::max(context.pre.shape.neurons(), context.post.shape.neurons()) > std::numeric_limits<std::int32_t>::max())
    refuse_shapes(params, context, "layers of fewer than 2^31 neurons");
  resolve_time(params, "delay_time_range", "delay_range", context.model.simulation.dt, 0, Wiring::longest_delay);
  Wired wired = params.has("synapses") ? from_file(params, context) : Wired{drawn(params, context)};
  draw_delays(params, context, wired.wiring);
  return wired;
}

}  // namespace gsyn
