#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "frontends/nir/exporting.hpp"
#include "frontends/nir/libraries.hpp"

namespace gsyn::nir {
namespace {

bool has_hint(const Node& node, const std::string& question, const std::string& answer) {
  return node.hints.contains(question) && node.hints.at(question) == answer;
}

// Importers check quotients of these fields closely, and float32 would round a time of one step to less.
Array precise(Array array) {
  array.type = Array::Type::float64;
  return array;
}

// Importers know only Euler's method, which gives the exact steps with another time constant.
void restate_method(Node& node, double dt) {
  if (!node.has("tau") || !node.hints.contains("method")) return;
  if (has_hint(node, "method", "exact"))
    node.fields["tau"] = each([dt](double tau) { return euler_time(tau, dt); }, node["tau"]);
  node.hints["method"] = "euler";
}

// snnTorch takes an IF only with an r of 1, and then makes it leak; SpikingJelly only with an r of 1 / dt.
void restate_as_lif(Node& node, double dt) {
  node.type = "LIF";
  node.fields["tau"] = each([dt](double /*r*/) { return dt * steps_without_leak; }, node["r"]);
  node.fields["r"] = each(std::multiplies(), node["r"], node["tau"]);
  node.fields["v_leak"] = node["v_reset"];
  node.hints.erase("if-step");
  node.hints["method"] = "euler";
}

// Importers start at 0, and snnTorch also rests there. Spikes do not depend on where V is counted from.
void count_from_rest(Node& node) {
  const bool starts_at_rest = has_hint(node, "start", "rest") ||
                              (has_hint(node, "start", "reset") && node["v_reset"].values == node["v_leak"].values);
  if (!starts_at_rest || node.hints.contains("floor")) return;
  for (const char* field : {"v_threshold", "v_reset", "v_leak"})
    node.fields[field] = each(std::minus(), node[field], node["v_leak"]);
  node.hints["start"] = "zero";
}

// Importers take one threshold for a layer, so each neuron counts V in units of its own.
void level_thresholds(Node& node) {
  const Array threshold = node["v_threshold"];
  if (threshold.is_uniform() || !threshold.is_by_feature() || std::ranges::min(threshold.values) <= 0) return;
  for (auto& [name, field] : node.fields) {
    if (name == "r" || name.starts_with("v_")) field = each(std::divides(), field, threshold);
  }
}

// Importers want the r and w_in with which an input is added as it is. Returns the gain that is then left over.
std::optional<Array> split_gain(Node& node, double step) {
  if (node.type == "LIF" && node["r"].is(1) && node["tau"].is_uniform()) return std::nullopt;
  const auto in_steps = [&](const char* field) { return each([step](double tau) { return tau / step; }, node[field]); };
  std::map<std::string, Array> wanted{{"r", each([](double /*r*/) { return 1; }, node["r"])}};
  if (node.type != "IF") wanted["r"] = in_steps(node.has("tau") ? "tau" : "tau_mem");
  if (node.has("tau_syn")) wanted["w_in"] = in_steps("tau_syn");
  Array gain = each(std::divides(), node["r"], wanted["r"]);
  if (node.has("tau_syn")) gain = each(std::multiplies(), gain, each(std::divides(), node["w_in"], wanted["w_in"]));
  gain = each([](double own) { return static_cast<float>(own); }, gain);
  if (!gain.is_by_feature()) return std::nullopt;
  for (const auto& [field, values] : wanted) node.fields[field] = values;
  gain.type = Array::Type::float32;
  return gain;
}

}  // namespace

void restate_times(Node& node, double dt, double step) {
  // SpikingJelly refuses a time constant of exactly one step.
  const auto time_constant = [=](double tau) { return (tau == dt ? 1 + 1e-12 : tau / dt) * step; };
  for (const char* field : {"tau", "tau_mem", "tau_syn"}) {
    if (node.has(field)) node.fields[field] = precise(each(time_constant, node[field]));
  }
  if (node.has("delay")) node.fields["delay"] = each([=](double time) { return time / dt * step; }, node["delay"]);
  if (node.type == "I" || node.type == "IF")
    node.fields["r"] = precise(each([=](double r) { return r * dt / step; }, node["r"]));
}

Chain restate_neurons(Node node, double dt, double step) {
  restate_method(node, dt);
  if (node.type == "IF" && step != 1) restate_as_lif(node, dt);
  restate_times(node, dt, step);
  if (!node.has("v_threshold")) return {node};
  if (node.has("v_leak")) count_from_rest(node);
  level_thresholds(node);
  const std::optional<Array> gain = split_gain(node, step);
  if (!gain) return {node};
  return {{node.name + "_gain", "Scale", {{"scale", *gain}}}, node};
}

void break_ties(Node& node) {
  if (!node.has("v_threshold") || !has_hint(node, "reset", "set") || !has_hint(node, "spikes", "one") ||
      std::ranges::min(node["v_threshold"].values) <= 0)
    return;
  // A few steps of float32, since snnTorch rounds the threshold again as it rescales it.
  const double factor = has_hint(node, "fires", "at") ? 1 - 0x1p-21 : 1 + 0x1p-21;
  node.fields["v_threshold"] = precise(each([factor](double own) { return own * factor; }, node["v_threshold"]));
  node.hints["threshold-factor"] = fmt::format("{}", factor);
}

std::optional<std::string> other_libraries_note(const Node& node) {
  const std::string both = "snnTorch and SpikingJelly";
  for (const char* type : {"I", "LI", "CubaLI", "Delay", "Scale"}) {
    if (node.type == type) return fmt::format("{} have no node like {}", both, node.subject());
  }
  if (node.hints.contains("closes_loop") && node.has("bias") && !node["bias"].is(0))
    return fmt::format("{} leave out the bias of {} in the first step", both, node.subject());
  if (!node.has("v_threshold")) return std::nullopt;
  std::vector<std::string> traits;
  for (const auto& [question, plain] : Hints{{"method", "euler"}, {"reset", "set"}, {"spikes", "one"}, {"floor", ""}}) {
    if (node.hints.contains(question) && !has_hint(node, question, plain))
      traits.push_back(question + " " + node.hints.at(question));
  }
  for (const char* field : {"v_leak", "v_reset"}) {
    if (node.has(field) && !node[field].is(0)) traits.push_back(fmt::format("{} other than 0", field));
  }
  if (std::ranges::any_of(node.fields, [](const auto& field) { return !field.second.is_uniform(); }))
    traits.emplace_back("parameters that differ between neurons");
  if (traits.empty()) return std::nullopt;
  return fmt::format("{} may refuse {} or give other spikes, for its {}", both, node.subject(),
                     fmt::join(traits, " and "));
}

}  // namespace gsyn::nir
