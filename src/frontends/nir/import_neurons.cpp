#include <algorithm>
#include <cmath>

#include "frontends/nir/importing.hpp"

namespace gsyn::nir {
namespace {

struct NeuronType {
  std::string name;
  std::string tau;  // the field, where it leaks
  bool has_current = false;
  bool fires = false;
};

const NeuronType* neuron_type(const Node& node) {
  static const std::vector<NeuronType> types{{"I", ""},
                                             {"IF", "", false, true},
                                             {"LI", "tau"},
                                             {"LIF", "tau", false, true},
                                             {"CubaLI", "tau_mem", true},
                                             {"CubaLIF", "tau_mem", true, true}};
  const auto found = std::ranges::find(types, node.type, &NeuronType::name);
  return found == types.end() ? nullptr : &*found;
}

// Computed values are written with all their digits.
template <class Formula, class... More>
Array computed(const Formula& formula, Array first, const More&... more) {
  first.type = Array::Type::float64;
  return each(formula, std::move(first), more...);
}

Array times(const Array& first, const Array& second) {
  return second.is(1) ? first : computed(std::multiplies(), first, second);
}

// Sets the keys of one layer.
struct NeuronImport {
  const Node& node;
  const Extents& shape;
  Importing& state;
  std::size_t layer;

  Array field(const std::string& name) const { return per_element(node, name, shape, state); }
  Array field_or(const std::string& name, double usual) const {
    return node.has(name) ? field(name) : Array::of(usual);
  }
  std::string assume(const std::string& question) const { return state.assumptions.about(node, question); }
  void set(const std::string& key, const Array& values) const { state.draft.set_per_neuron(layer, key, values); }
  void choose(const std::string& key, const std::string& answer) const { state.draft.keys(layer).set(key, answer); }

  Array time_constant(const std::string& name, const std::string& method) const {
    for (const double tau : node.has(name) ? node.fields.at(name).values : std::vector<double>()) {
      if (tau <= 0 || std::isinf(tau))
        throw InputError(fmt::format(
            "{}: found {:g}, expected a finite time above 0. Exporters make that of a decay factor of 1 or more, "
            "which --from snntorch clamps",
            name, tau));
    }
    if (method != "exponential") return field(name);
    return computed([this](double tau) { return euler_time(tau, state.dt); }, field(name));
  }

  // The gain with which an input is added as it is, after the step's decay or before it.
  Array whole_gain(const Array& tau, bool is_exact, const std::string& when) const {
    const auto gain = [&](double own) {
      return (is_exact ? euler_time(own, state.dt) : own) / state.dt - (when == "decayed" ? 1 : 0);
    };
    return computed(gain, tau);
  }

  Array leakless_gain(const NeuronType& type) const {
    const Array gain = times(field("r"), field_or("w_in", 1));
    const bool is_whole = type.fires && state.assumptions.about(node, "if-step", gain.is(1) ? "one" : "dt") == "one";
    return times(gain, Array::of(is_whole ? 1 / state.dt : 1));
  }

  // Returns the gain.
  Array set_leaks(const NeuronType& type) const {
    const std::string method = assume("method");
    const Array tau = time_constant(type.tau, method);
    set("tau", tau);
    const std::string step = assume("leaky-step");
    Array gain = times(step == "dt" ? field("r") : whole_gain(tau, method == "exact", step), field_or("w_in", 1));
    if (type.has_current) {
      const Array tau_synapse = time_constant("tau_syn", method);
      set("tau_synapse", tau_synapse);
      if (const std::string rise = assume("current-step"); rise != "dt")
        gain = times(gain, whole_gain(tau_synapse, method == "exact" && rise == "decayed", rise));
    }
    choose("method", method == "exponential" ? "euler" : method);
    if (const Array rest = field_or("v_leak", 0); !rest.is(0)) set("rest", rest);
    return gain;
  }

  void set_equations(const NeuronType& type) const {
    if (const Array gain = type.tau.empty() ? leakless_gain(type) : set_leaks(type); !gain.is(1)) set("gain", gain);
  }

  void set_start() const {
    const Array rest = field_or("v_leak", 0);
    const Array reset = field_or("v_reset", 0);
    if (rest.is(0) && reset.is(0)) return;
    Hints same;
    if (rest.is(0) || reset.is(0)) same[rest.is(0) ? "rest" : "reset"] = "zero";
    if (const std::string start = state.assumptions.about(node, "start", {}, same); start != "zero")
      set("start", start == "rest" ? rest : reset);
  }

  void set_reset(const Array& threshold) const {
    std::string rule = assume("reset");
    // To subtract threshold − reset is then to do nothing.
    const Array reset = rule == "none" ? threshold : field_or("v_reset", 0);
    if (rule == "none") rule = "subtract";
    // snnTorch exports an RLeaky as NAME.lif.
    if (rule == "zero") rule = node.type == "CubaLIF" || node.name.ends_with(".lif") ? "set_next" : "set";
    if (!reset.is(0)) set("reset", reset);
    choose("after_spike", rule);
  }

  // gsyn's export may have moved it, for other libraries' sake.
  Array true_threshold() const {
    if (!node.hints.contains("threshold-factor")) return field("v_threshold");
    const double factor = Value::scalar(node.hints.at("threshold-factor")).number().value_or(0);
    if (factor <= 0) throw InputError("its metadata has a threshold-factor that is no number above 0");
    Array threshold = each([factor](double moved) { return static_cast<float>(moved / factor); }, field("v_threshold"));
    threshold.type = Array::Type::float32;
    return threshold;
  }

  void set_firing() const {
    const Array threshold = true_threshold();
    set("threshold", threshold);
    choose("fires", assume("fires"));
    set_reset(threshold);
    if (assume("spikes") == "many") choose("spikes", "many");
    if (assume("floor") != "none") set("floor", times(threshold, Array::of(-1)));
  }

  // With a time constant of one step, V is the input.
  void set_bare_threshold() const {
    set("tau", Array::of(state.dt));
    set("threshold", field("threshold"));
    choose("fires", assume("fires"));
  }
};

}  // namespace

bool is_neuron(const Node& node) { return neuron_type(node) != nullptr || node.type == "Threshold"; }

std::size_t import_neuron(const Node& node, const Signal& input, Importing& state) {
  const NeuronImport keys{node, input.shape, state, state.draft.add_layer(node.name, "general_lif", input)};
  const NeuronType* type = neuron_type(node);
  if (type == nullptr) {
    keys.set_bare_threshold();
    return keys.layer;
  }
  keys.set_equations(*type);
  if (type->fires) keys.set_firing();
  keys.set_start();
  return keys.layer;
}

}  // namespace gsyn::nir
