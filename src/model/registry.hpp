#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "core/shared_work.hpp"
#include "model/model.hpp"

namespace gsyn {

struct Registry;

/// A type that params can name. `build` is given params that already agree with `keys`.
template <class Build>
struct Type {
  std::string name;
  std::string doc;
  Keys keys;
  std::function<Build> build;
  /// For a connection type whose key `of` names another connection. That one is built first.
  bool borrows = false;
  std::string definition{};  ///< for a layer type: what the section neurons would say for it
};

/// What a connection type sees of the model.
struct BuildContext {
  const Connection& connection;
  const Layer& pre;
  const Layer& post;
  const Model& model;
  const Registry& registry;
  const SharedWork& shared_work;
  std::size_t original = 0;  ///< for a type that borrows: the same weight set of the connection that it names
};

/// The value at an index of the weights, counted in PyTorch's order.
using WeightFormula = std::function<double(Index)>;

/// The model has its layers' names, shapes and borders, and nothing more of them.
using LayerType = Type<Dynamics(Params&, const Layer&, const Model&)>;
using ConnectionType = Type<Lowered(Params&, const BuildContext&)>;
using ProbeType = Type<Observation(Params&, const Probe&, const Model&)>;
/// Both are given a connection that is already lowered. The Learning that a rule returns gets its period afterwards.
using RuleType = Type<Learning(Params&, const BuildContext&)>;
using NormaliserType = Type<AnyOp(Params&, const BuildContext&)>;
using InitialiserType = Type<WeightFormula(Params&, const WeightShape&, const RandomStream&)>;

/// The types of one kind, and the keys that they all have.
template <class T>
struct Catalogue {
  std::string kind;
  Keys common_keys;
  std::vector<T> types{};

  void add(T type) {
    for (const T& other : types) {
      if (other.name == type.name) throw std::logic_error("there are two " + kind + " types named " + type.name);
    }
    types.push_back(std::move(type));
  }
  T& named(const std::string& name) { return types.at(std::ranges::find(types, name, &T::name) - types.begin()); }
};

/// A connection as the params have it, with the first of its weight sets among the model's connections.
struct DeclaredConnection {
  Params& params;
  std::size_t first;
};

/// What a front end makes of the keys that it has added to the simulation, and to every layer and connection.
struct Extension {
  void (*read_simulation)(const Params&, Simulation&);
  /// Every layer has its dynamics.
  void (*read_layer)(Params&, Layer&, const Model&);
  /// Every connection is lowered.
  void (*read_connections)(std::span<const DeclaredConnection>, Model&);
  /// The model has all its other parts.
  void (*finish)(Model&);
};

/// Every type that params can name. It starts empty, and the built-in types are added like any others.
struct Registry {
  Registry();

  Keys simulation_keys;
  Keys checkpoint_keys;
  Keys sweep_keys;
  Catalogue<LayerType> layers;
  Catalogue<ConnectionType> connections;
  Catalogue<ProbeType> probes;
  Catalogue<InitialiserType> initialisers;
  Catalogue<RuleType> rules;
  Catalogue<NormaliserType> normalisers;
  std::vector<Extension> extensions;
};

}  // namespace gsyn
