#pragma once

// A checked model, as plain data. Every front end produces one, and nothing after it knows which did.

#include <optional>
#include <string>
#include <vector>

#include "model/sink.hpp"
#include "model/weights.hpp"
#include "ops/clock.hpp"
#include "ops/op.hpp"
#include "params/params.hpp"

namespace gsyn {

struct Simulation {
  Index batch = 1;
  double dt = 1;
  std::uint64_t seed = 0;
  Index steps = 0;
};

/// What layers, connections and probes have in common.
struct Part {
  std::string name;
  std::string type;
  Place place;
};

/// The samples that an input layer shows. They arrive in the one channel of its update.
struct Source {
  SampleSchedule schedule;
  std::function<RowReader()> open;
};

/// What a layer type makes of its keys.
struct Dynamics {
  AnyOp update;
  std::vector<std::string> channels;  ///< those that connections may name
  std::vector<std::string> states{};  ///< each starts at 0
  bool spiking = false;
  bool relays = false;  ///< its activity is its first channel less its second, and nothing else
  std::optional<Source> source{};
};

struct Layer : Part {
  Shape shape;
  Border border;
  Index phase = 0;
  std::optional<std::size_t> restart_on;  ///< an input layer
  Dynamics dynamics;
};

/// How to run a connection backwards.
struct Adjoint {
  AnyOp op;
  Halo reach{};  ///< the halo that `op` writes, which is then folded by the border of the connection's pre layer
  /// If set, runs on the forward op's input, and leaves a 32-bit word for each post neuron as `op`'s second input.
  std::optional<AnyOp> trace{};
};

/// What a connection type makes of its keys.
struct Wiring {
  AnyOp op;
  Halo reach{};  ///< the pre layer's halo that `op` reads
  float scale = 1;
  std::optional<Weights> weights{};
  std::optional<Weights> bias{};
  std::optional<Adjoint> adjoint{};
  /// The connection whose adjoint `op` is. Its weights and trace are shared, never copied.
  std::optional<std::size_t> adjoint_of{};
};

struct Connection : Part {
  std::size_t pre = 0;
  std::size_t post = 0;
  std::size_t channel = 0;
  Index delay = 0;
  std::string route;
  Place route_place;
  Wiring wiring;
};

/// One of a layer's arrays.
struct Variable {
  enum class Kind { activity, state, channel };

  Kind kind = Kind::activity;
  std::size_t index = 0;
};

struct PlannedFile {
  std::string name;
  double bytes = 0;
};

/// What a probe type makes of its keys.
struct Observation {
  Variable variable{};
  Dims origin{};  ///< of the region
  Dims extent{};
  Index period = 1;                         ///< a frame follows steps period, 2 · period, …
  std::optional<SampleSchedule> samples{};  ///< set where each frame ends a batch of samples
  std::vector<PlannedFile> files{};
  std::function<std::unique_ptr<Sink>(const CreateFile&)> open{};
};

struct Probe : Part {
  std::size_t layer = 0;
  Observation observation;
};

struct Model {
  Simulation simulation;
  std::vector<Layer> layers;
  std::vector<Connection> connections;
  std::vector<Probe> probes;
  Names layer_names;
  Names input_names;  ///< with their positions among the layers
  Names connection_names;
  std::vector<SampleSchedule> schedules;  ///< of each input layer, in the order of the file
  Value resolved;                         ///< the params with their defaults filled in; they describe the same model
  ParamsScope scope;
};

}  // namespace gsyn
