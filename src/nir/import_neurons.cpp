#include <algorithm>
#include <cmath>

#include "nir/importing.hpp"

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

Array times(Array first, const Array& second) {
  if (second.is(1)) return first;
  Array product{{}, std::vector<double>(std::max(first.values.size(), second.values.size())), Array::Type::float64};
  for (Index i = 0; i < std::ssize(product.values); ++i) product.values[i] = first[i] * second[i];
  return product;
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

  void set_time_constant(const std::string& key, const std::string& name) const {
    for (const double tau : node.has(name) ? node.fields.at(name).values : std::vector<double>()) {
      if (tau <= 0 || std::isinf(tau))
        throw InputError(fmt::format(
            "{}: found {:g}, expected a finite time above 0. Exporters make that of a decay factor of 1 or more", name,
            tau));
    }
    set(key, field(name));
  }

  void set_equations(const NeuronType& type) const {
    if (!type.tau.empty()) set_time_constant("tau", type.tau);
    if (type.has_current) set_time_constant("tau_synapse", "tau_syn");
    Array gain = times(field("r"), field_or("w_in", 1));
    if (type.name == "IF" && state.assumptions.about(node, "if-step", gain.is(1) ? "one" : "dt") == "one")
      gain = times(gain, Array::of(1 / state.dt));
    if (type.has_current && assume("current-step") == "one")
      gain = times(times(gain, field("tau_syn")), Array::of(1 / state.dt));
    if (!gain.is(1)) set("gain", gain);
    if (type.tau.empty()) return;
    choose("method", assume("method"));
    if (const Array rest = field_or("v_leak", 0); !rest.is(0)) set("rest", rest);
  }

  void set_start() const {
    if (field_or("v_leak", 0).is(0) && field_or("v_reset", 0).is(0)) return;
    if (const std::string start = assume("start"); start != "zero")
      set("start", field_or(start == "rest" ? "v_leak" : "v_reset", 0));
  }

  void set_firing() const {
    const Array threshold = field("v_threshold");
    set("threshold", threshold);
    choose("fires", assume("fires"));
    if (const Array reset = field_or("v_reset", 0); !reset.is(0)) set("reset", reset);
    choose("after_spike", assume("reset"));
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
