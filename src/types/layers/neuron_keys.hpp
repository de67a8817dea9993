#pragma once

// Keys whose value may differ between the neurons of a layer.

#include <algorithm>
#include <cmath>
#include <vector>

#include "model/registry.hpp"

namespace gsyn {

/// One value for the layer, for each feature or for each neuron. A start may have one for each neuron of the batch.
class PerNeuron {
 public:
  PerNeuron(double value = 0) : values_{value} {}
  explicit PerNeuron(std::vector<double> values) : values_(std::move(values)) {}

  /// formula(values…) for each neuron.
  template <class Formula, class... Arguments>
  static PerNeuron of(const Formula& formula, const Arguments&... arguments) {
    std::vector<double> values(std::max({PerNeuron::size_of(arguments)...}));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = formula(arguments[i]...);
    return PerNeuron(std::move(values));
  }

  double operator[](std::size_t neuron) const { return values_[neuron % values_.size()]; }
  const std::vector<double>& values() const { return values_; }
  double least() const { return std::ranges::min(values_); }
  double most() const { return std::ranges::max(values_); }
  bool is(double value) const { return least() == value && most() == value; }
  bool is_uniform() const {
    return values_.size() == 1 || std::ranges::count(values_, values_[0]) == std::ssize(values_);
  }
  /// In float32. Where they differ, they are repeated to at least `least_count`.
  NeuronValues repeated_to(Index least_count) const;

 private:
  static std::size_t size_of(const PerNeuron& values) { return values.values_.size(); }

  std::vector<double> values_;
};

inline Key neuron_key(std::string name, std::string doc) {
  return Key::number(std::move(name), std::move(doc)).or_array();
}
inline Key size_key(std::string name, std::string doc) {
  return Key::number(std::move(name), std::move(doc)).non_negative().or_array();
}
inline Key time_constant_key(std::string name, std::string doc) {
  return Key::number(std::move(name), std::move(doc)).positive().or_array();
}
inline Key start_key() {
  return neuron_key("start",
                    "The value of V before the first step and after each restart. A .npy file may have the batch as "
                    "its first axis. A mapping from the names of states, such as `{v: 0.5}`, can set any state.")
      .optional("0");
}

/// Reads a layer's keys.
struct LayerKeys {
  Params& params;
  const Layer& layer;
  const Model& model;
  double dt = model.simulation.dt;

  /// For a value that others follow from. It refuses a key that is trained, since those would not follow it.
  PerNeuron operator[](const std::string& key) const;
  /// For a parameter of the equations, and for checks.
  PerNeuron read(const std::string& key) const { return read(params, key, key); }
  std::span<const ParameterChoice> trained() const;
  /// Of a key in any mapping within the layer's. A distribution draws by the `path` of the key.
  PerNeuron read(Params& owner, const std::string& key, const std::string& path) const;
  PerNeuron or_else(const std::string& key, const PerNeuron& fallback) const {
    return params.has(key) ? (*this)[key] : fallback;
  }
  /// Refuses the key, if the user gave it, since it has no effect unless the `condition` holds.
  void only_for(const std::string& key, bool holds, const std::string& condition) const;

  PerNeuron dt_over(const PerNeuron& tau) const {
    return PerNeuron::of([this](double own) { return dt / own; }, tau);
  }
  /// 1 − e^(−dt / tau)
  PerNeuron approach(const PerNeuron& tau) const {
    return PerNeuron::of([this](double own) { return -std::expm1(-dt / own); }, tau);
  }
};

}  // namespace gsyn
