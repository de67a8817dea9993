#pragma once

// From keys that take a number or a file to a neuron's parameters.

#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/ops/update.hpp"
#include "model/registry.hpp"

namespace gsyn {

/// One value for the layer, for each feature or for each neuron. A start may have one for each neuron of the batch.
class PerNeuron {
 public:
  PerNeuron(double value) : values_{value} {}
  explicit PerNeuron(std::vector<double> values) : values_(std::move(values)) {}

  /// formula(values…) for each neuron.
  template <class Formula, class... Arguments>
  static PerNeuron of(const Formula& formula, const Arguments&... arguments) {
    std::vector<double> values(std::max({PerNeuron::size_of(arguments)...}));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = formula(arguments[i]...);
    return PerNeuron(std::move(values));
  }

  double operator[](std::size_t neuron) const { return values_[neuron % values_.size()]; }
  double least() const { return std::ranges::min(values_); }
  double most() const { return std::ranges::max(values_); }
  bool is(double value) const { return least() == value && most() == value; }
  NeuronValues on(const Shape& shape) const;

 private:
  static std::size_t size_of(const PerNeuron& values) { return values.values_.size(); }

  std::vector<double> values_;
};

/// A key for a number that may differ between neurons.
inline Key neuron_key(std::string name, std::string doc) {
  return Key::number(std::move(name), std::move(doc)).or_file();
}
inline Key size_key(std::string name, std::string doc) {
  return Key::number(std::move(name), std::move(doc)).non_negative().or_file();
}
inline Key time_constant_key(std::string name, std::string doc) {
  return Key::number(std::move(name), std::move(doc)).positive().or_file();
}

/// Reads a layer's keys.
struct LayerKeys {
  Params& params;
  const Layer& layer;
  double dt;
  Index batch;

  LayerKeys(Params& given, const Layer& own, const Model& model)
      : params(given), layer(own), dt(model.simulation.dt), batch(model.simulation.batch) {}

  PerNeuron operator[](const std::string& key) const;
  PerNeuron or_else(const std::string& key, const PerNeuron& fallback) const {
    return params.has(key) ? (*this)[key] : fallback;
  }
  /// Refuses the key, if the user gave it, since it has no effect unless the `condition` holds.
  void only_for(const std::string& key, bool holds, const std::string& condition) const;

  PerNeuron dt_over(const PerNeuron& tau) const {
    return PerNeuron::of([this](double own) { return dt / own; }, tau);
  }
  /// e^(−dt / tau), and 1 less that.
  PerNeuron decay(const PerNeuron& tau) const {
    return PerNeuron::of([this](double own) { return std::exp(-dt / own); }, tau);
  }
  PerNeuron approach(const PerNeuron& tau) const {
    return PerNeuron::of([this](double own) { return -std::expm1(-dt / own); }, tau);
  }
};

/// Sets a neuron's parameters, and keeps those that differ within the layer.
template <class Neuron>
class NeuronBuilder {
 public:
  explicit NeuronBuilder(const Layer& layer, Neuron start = {})
      : neuron(start), shape_(layer.shape), varied_(neuron.parameters().size()) {}

  void set(float& parameter, const PerNeuron& values) {
    NeuronValues found = values.on(shape_);
    parameter = found.uniform;
    vary(parameter, std::move(found.by_neuron));
  }

  /// Returns the number of the parameter.
  std::size_t vary(const float& parameter, std::optional<Weights> values) {
    const auto all = neuron.parameters();
    const std::size_t number = std::ranges::find(all, &parameter) - all.begin();
    varied_.at(number) = std::move(values);
    return number;
  }
  const std::vector<std::optional<Weights>>& varied() const { return varied_; }

  /// With an excitatory and an inhibitory channel.
  Dynamics dynamics(std::vector<std::string> states, const std::vector<PerNeuron>& starts = {}) const {
    Dynamics made{Update<Neuron>{neuron}, {"excitatory", "inhibitory"}, std::move(states), Neuron::spiking};
    for (const PerNeuron& start : starts) made.starts.push_back(start.on(shape_));
    made.parameters = varied_;
    return made;
  }

  /// For neurons that draw random numbers.
  Dynamics random_dynamics(std::vector<std::string> states, const std::vector<PerNeuron>& starts = {}) const {
    Dynamics made = dynamics(std::move(states), starts);
    made.on_tile = [own = neuron](const TileNumbers& numbers) {
      // Such a neuron serves a whole layer too, which saves a second set of kernels.
      if constexpr (requires { own.numbers; }) {
        Neuron moved = own;
        moved.numbers = numbers;
        return Update<Neuron>{moved};
      } else {
        return Update<OnTile<Neuron>>{{own, numbers}};
      }
    };
    return made;
  }

  Neuron neuron;

 private:
  Shape shape_;
  std::vector<std::optional<Weights>> varied_;
};

}  // namespace gsyn
