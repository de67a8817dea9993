#include <fmt/core.h>

#include <cmath>

#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "frontends/nir/exporting.hpp"
#include "neurons/current_gain.hpp"

namespace gsyn::nir {
namespace {

// A layer's resolved keys.
struct LayerExport {
  const Layer& layer;
  const Value& keys;
  double dt;

  bool has(const std::string& key) const { return keys.entry(key) != nullptr; }
  std::string text(const std::string& key) const { return has(key) ? keys.entry(key)->value.text : ""; }

  Array operator[](const std::string& key) const {
    if (!has(key)) return filled(layer.shape, 0);
    const Value& value = keys.entry(key)->value;
    if (value.number()) return filled(layer.shape, *value.number());
    if (value.is(Value::Kind::map)) throw InputError(key + ": NIR takes numbers, a list or a file");
    std::vector<double> stored;
    stored.reserve(value.items.size());
    for (const Value& item : value.items) stored.push_back(*item.number());
    if (value.array) std::ranges::copy(value.array->make(), std::back_inserter(stored));
    if (stored.empty()) NpyReader(value.text).for_each_value<double>([&](Index, double one) { stored.push_back(one); });
    if (std::ssize(stored) > layer.shape.neurons()) throw InputError(key + ": NIR has no batch");
    Array array = filled(layer.shape, 0);
    for (Index i = 0; i < layer.shape.neurons(); ++i)
      array.values[i] = stored[layer.shape.neuron_at(i) % std::ssize(stored)];
    return array;
  }

  void set_start(Node& node, const Array& start) const {
    const auto is_at = [&](const char* field) { return node.has(field) && start.values == node[field].values; };
    if (!start.is(0) && !is_at("v_leak") && !is_at("v_reset"))
      throw InputError("start: a NIR neuron starts at 0, at rest or at its reset");
    node.hints["start"] = start.is(0) ? "zero" : (is_at("v_leak") ? "rest" : "reset");
  }

  // Of lif and current_lif.
  void set_firing(Node& node) const {
    if (!(*this)["refractory"].is(0)) throw InputError("refractory: NIR has no refractory period");
    const std::string reset = text("reset");
    node.fields["v_threshold"] = (*this)["threshold"];
    node.fields["v_reset"] =
        reset == "zero" ? filled(layer.shape, 0) : (*this)[reset == "rest" || reset == "subtract" ? "rest" : "reset"];
    node.hints.insert({{"fires", "at"}, {"reset", reset == "subtract" ? "subtract" : "set"}});
    set_start(node, (*this)[has("start") ? "start" : "rest"]);
  }

  Node lif() const {
    Node node{layer.name, "LIF", {{"tau", (*this)["tau"]}, {"r", filled(layer.shape, 1)}, {"v_leak", (*this)["rest"]}}};
    node.hints["method"] = text("decay");
    set_firing(node);
    return node;
  }

  // Its G makes the current jump, which Euler's method gives with other time constants.
  Node current_lif() const {
    const auto euler = [this](double tau) { return euler_time(tau, dt); };
    const Array tau = (*this)["tau"];
    const Array tau_synapse = (*this)["tau_synapse"];
    const auto resistance = [&](double own, double other) { return current_gain(dt, own, other) * euler(own) / dt; };
    Node node{layer.name,
              "CubaLIF",
              {{"tau_mem", each(euler, tau)},
               {"tau_syn", each(euler, tau_synapse)},
               {"r", each(resistance, tau, tau_synapse)},
               {"w_in", each([&](double own) { return euler(own) / dt; }, tau_synapse)},
               {"v_leak", each(std::plus(), (*this)["rest"], (*this)["bias"])}}};
    node.hints["method"] = "euler";
    set_firing(node);
    return node;
  }

  Node leaky_integrator() const {
    if (text("transfer") != "linear") throw InputError("transfer: NIR's integrators show V as it is");
    const Array tau = (*this)["tau"];
    const Array r =
        text("drive") == "jump" ? each([this](double own) { return -1 / std::expm1(-dt / own); }, tau) : tau;
    Node node{
        layer.name, "LI", {{"tau", tau}, {"r", r}, {"v_leak", filled(layer.shape, 0)}}, "", {{"method", "exact"}}};
    set_start(node, (*this)["start"]);
    return node;
  }

  Node general_lif() const {
    const bool has_current = has("tau_synapse");
    if (has_current && !has("tau")) throw InputError("tau_synapse: a NIR neuron with a current also leaks");
    Node node{layer.name,
              fmt::format("{}{}I{}", has_current ? "Cuba" : "", has("tau") ? "L" : "", has("threshold") ? "F" : "")};
    node.fields["r"] = (*this)["gain"];
    if (has("tau")) {
      node.fields.insert({{has_current ? "tau_mem" : "tau", (*this)["tau"]}, {"v_leak", (*this)["rest"]}});
      node.hints["method"] = text("method");
    }
    if (has_current) node.fields.insert({{"tau_syn", (*this)["tau_synapse"]}, {"w_in", filled(layer.shape, 1)}});
    if (node.type == "IF") node.hints["if-step"] = "dt";
    if (has("threshold")) {
      node.fields.insert({{"v_threshold", (*this)["threshold"]}, {"v_reset", (*this)["reset"]}});
      node.hints.insert({{"fires", text("fires")}, {"reset", text("after_spike")}, {"spikes", text("spikes")}});
    }
    if (has("floor")) {
      if (!has("threshold") || !each(std::plus(), (*this)["floor"], (*this)["threshold"]).is(0))
        throw InputError("floor: importers know no other than minus the threshold");
      node.hints["floor"] = "minus_threshold";
    }
    set_start(node, (*this)["start"]);
    return node;
  }

  Chain input(std::vector<std::string>& notes) const {
    Chain chain{{layer.name, "Input", {{"shape", Array::whole(layer.shape.features_first())}}}};
    if (has("scale") && !(*this)["scale"].is(1))
      chain.push_back({layer.name + "_scale", "Scale", {{"scale", (*this)["scale"]}}});
    if (has("normalise") && text("normalise") != "none")
      notes.push_back(fmt::format("the Input {} takes samples that are normalised already", quote(layer.name)));
    if (layer.dynamics.source->frame_steps > 1)
      notes.push_back(fmt::format("the Input {} takes a frame on every step, so repeat each for its hold of {}",
                                  quote(layer.name), text("hold")));
    return chain;
  }
};

}  // namespace

Chain layer_nodes(const Layer& layer, const Model& model, std::vector<std::string>& notes) {
  const LayerExport keys{layer, model.resolved.entry("layers")->value.entry(layer.name)->value, model.simulation.dt};
  for (const char* key : {"every", "reset_to", "mask", "inverse_mask", "min", "max", "margin"}) {
    if (keys.has(key) && (keys.text(key) != "1" || std::string_view(key) != "every"))
      throw InputError(fmt::format("{}: NIR has nothing like it", key));
  }
  if (const Entry* own = model.resolved.entry("neurons"); own != nullptr && own->value.entry(layer.type) != nullptr)
    throw InputError("NIR has no neurons that are defined by equations");
  for (const Connection& c : model.connections) {
    if (&model.layers[c.post] == &layer && !c.silent && layer.dynamics.channels[c.channel] == "injected")
      throw InputError("NIR has no channel injected");
  }
  if (layer.dynamics.source) return keys.input(notes);
  if (layer.type == "linear") return {{layer.name, "Scale", {{"scale", filled(layer.shape, 1)}}}};
  if (layer.type == "integrator") return {{layer.name, "I", {{"r", filled(layer.shape, 1)}}}};
  if (layer.type == "leaky_integrator") return {keys.leaky_integrator()};
  if (layer.type == "lif") return {keys.lif()};
  if (layer.type == "current_lif") return {keys.current_lif()};
  if (layer.type == "general_lif") return {keys.general_lif()};
  throw InputError(fmt::format("NIR has no {}{}", layer.type, layer.type == "poisson" ? "; make it an input" : ""));
}

}  // namespace gsyn::nir
