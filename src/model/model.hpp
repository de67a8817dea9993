#pragma once

// A checked model, as plain data. Every front end produces one, and nothing after it knows which did.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "compute/ops/clock.hpp"
#include "compute/ops/measure.hpp"
#include "compute/ops/op.hpp"
#include "files/params/params.hpp"
#include "model/learning.hpp"
#include "model/observation.hpp"
#include "model/restarts.hpp"
#include "model/split.hpp"
#include "model/training.hpp"
#include "model/weights.hpp"

namespace gsyn {

struct Simulation {
  Index batch = 1;
  double dt = 1;
  std::uint64_t seed = 0;
  Index steps = 0;
  std::string weights_from{};     ///< as it was typed
  bool has_initial_step = false;  ///< one before the first, in which layers may show activity
  bool stops_at_nan = true;
};

class CheckpointExport;

struct Checkpointing {
  bool wanted = false;  ///< whether the run ends with one; a signal asks for one in any run
  Index every = 0;      ///< steps; 0 for never
  double seconds = 0;   ///< likewise
  Index keep = 2;
  std::shared_ptr<const CheckpointExport> exported{};
};

/// What layers, connections and probes have in common.
struct Part {
  std::string name;
  std::string type;
  SourceLocation location;
};

/// The values of a neuron's parameter, or of a state at the start.
struct NeuronValues {
  float uniform = 0;
  std::optional<Weights> by_neuron{};  ///< flat, in NHWC order; a start may have the whole batch
};

/// Sets a parameter of a sparse code for each batch element, from its energy.
struct AdaptiveStep {
  AdaptTimeScale op;
  std::size_t error = 0;  ///< the layer
  std::size_t parameter = 0;
};

/// Work on one of a layer's arrays: before its update or, for its activity, after. It may read another layer's array as
/// that is at the moment.
struct InputEdge {
  AnyOp op;
  std::optional<std::size_t> layer;
  Variable from;
  Variable to;
  Schedule when{};
  bool in_initial_step = false;
  std::optional<Weights> table{};  ///< what it reads in place of another layer; each rank has all of it
};

/// How a layer gets its activity in the initial step: by its update, unless it has a `transfer`.
struct InitialOutput {
  bool receives = false;                  ///< whether connections without a lag deliver first
  std::optional<AnyOp> transfer{};        ///< an Update that makes the activity of the first state's start
  std::vector<std::size_t> parameters{};  ///< those of the neuron's that it takes
  std::optional<std::size_t> state{};     ///< one that keeps the last activity
};

/// What a layer type makes of its keys.
struct Dynamics {
  AnyOp update;
  std::vector<std::string> channels;  ///< those that connections may name
  std::vector<std::string> states{};
  bool spiking = false;
  std::optional<Source> source{};
  std::vector<NeuronValues> starts{};  ///< of the first few states; the others start at 0
  /// For each coefficient of the update, unless that has one value. The arrays of the layer's other ops follow.
  std::vector<std::optional<Weights>> parameters{};
  /// A Measure whose energy is the cost of a sparse code. Other layers count half the sum of their squares.
  std::optional<Reduction> cost{};
  std::optional<AdaptiveStep> adaptive_step{};
  /// A channel that takes its pre layers' potentials. The one after it takes the sum of the weights.
  std::optional<std::size_t> gap_channel{};
  /// The layer whose first state arrives in the one channel of its update.
  std::optional<std::size_t> shows{};
  bool has_own_halo = false;  ///< it may hold anything, whatever the border says

  std::vector<InputEdge> input_edges{};
  std::optional<InitialOutput> initial{};
  std::optional<TrainedParameters> trained{};

  bool counts_spikes = false;               ///< its activity is a number of spikes, which may be above 1
  std::vector<std::size_t> low_parts{};     ///< the states that have a second float. The update takes those last.
  std::vector<std::size_t> conductances{};  ///< the channels that take no negative weights
  std::vector<std::size_t> unread_channels{};
  std::string method{};  ///< that integrates its differential equations
  std::string breach{};  ///< for people: what it means if the update's requirement fails

  bool fires() const { return spiking || counts_spikes; }
  /// The first state if that is a potential, and else the activity.
  Variable potential() const {
    return {!states.empty() && states.front() == "v" ? Variable::Kind::state : Variable::Kind::activity};
  }
};

struct Layer : Part {
  Shape shape;
  Border border;
  /// Set where the border of past activity depends on the step: the op that fills it, given the lag.
  std::function<std::optional<AnyOp>(Index)> past_border{};
  Index phase = 0;
  std::optional<std::size_t> restart_on;  ///< an input layer
  Restarts restarts;                      ///< when its states return to their start, and its last activity to 0
  std::size_t draw_schedule = 0;          ///< the one among the model's whose samples key its random draws
  Schedule updates{};                     ///< on other steps it receives nothing, and stays as it is
  Dynamics dynamics;
  bool read_by_host = false;  ///< whether an embedding program or an export may ask for its activity
  LayerTiles tiles;           ///< in a rank's model
};

/// What a connection notes of each delivery for its adjoint: a 32-bit word for each neuron of one of its layers.
struct Trace {
  AnyOp op;  ///< runs on the connection's input
  bool of_pre = false;
};

/// How to run a connection backwards.
struct Adjoint {
  AnyOp op;      ///< takes the connection's weights and parameters, and then the trace
  Halo reach{};  ///< the halo that `op` writes, which is then folded by the border of the connection's pre layer
  std::optional<Trace> trace{};
};

/// A float that a connection keeps for each neuron that it reads, or for each that it writes. It returns to its start
/// whenever the connection or its post layer restarts.
struct SynapseState {
  std::string name;  ///< in checkpoints
  bool of_pre = true;
  float start = 0;
};

/// A further layer whose activity a connection takes, after that of its pre layer. Both are those of the present step.
struct SecondPre {
  std::size_t layer = 0;
  // In a rank's model.
  Halo reach{};
  Partition reads{};
};

/// What a connection type makes of its keys.
struct Lowered {
  AnyOp op;      ///< takes the activity, the weights and the parameters
  Halo reach{};  ///< the pre layer's halo that `op` reads
  float scale = 1;
  std::optional<Weights> weights{};
  std::vector<Weights> parameters{};
  std::vector<std::string> keys{};  ///< those of the weights and the parameters, where there are parameters
  std::optional<Weights> bias{};
  /// Runs on the activity before each delivery. Its outputs are the parameters that adapt.
  std::optional<AnyOp> adapt{};
  std::vector<SynapseState> states{};  ///< the further outputs of `op`
  bool follows_clock = false;          ///< whether the same activity may give another result on another step
  std::optional<Adjoint> adjoint{};
  /// If set, makes `op`, `reach` and `adjoint` suit a pre layer with this border.
  std::function<void(const Border&, Lowered&)> fit_border{};

  std::optional<SecondPre> second{};

  /// The connection whose weights and parameters it shares. They are never copied.
  std::optional<std::size_t> weights_of{};
  /// The connection whose adjoint `op` is.
  std::optional<std::size_t> adjoint_of{};
  bool folds_halo = true;  ///< for an adjoint; or else it drops what lands beyond the edge
};

/// A connection with several weight sets is one of these for each, and they follow each other.
struct Connection : Part {
  std::size_t pre = 0;
  std::size_t post = 0;
  std::size_t channel = 0;
  bool silent = false;  ///< it delivers nothing, and is there for its weights
  Index delay = 0;
  Restarts restarts;              ///< it delivers, and learns from, no activity from before the latest of these
  Restarts trace_restarts;        ///< when its adjoint's trace is cleared
  std::size_t draw_schedule = 0;  ///< as for a layer
  Index set = 0;
  Index sets = 1;
  std::string route;
  SourceLocation route_location;
  Lowered lowered;
  std::optional<Learning> learning;
  std::vector<AnyOp> normalisers;  ///< they run on the weights at the start, and after each change
  ConnectionTiles tiles;           ///< in a rank's model

  /// Its name without the number of its set.
  std::string declared_name() const { return sets > 1 ? name.substr(0, name.rfind('[')) : name; }
  /// The keys of its weights, its parameters and its bias.
  std::vector<std::string> array_keys() const {
    std::vector<std::string> keys = lowered.keys;
    keys.resize((lowered.weights ? 1 : 0) + lowered.parameters.size(), "weights");
    if (lowered.bias) keys.emplace_back("bias");
    return keys;
  }
  /// That of a file with all its weight sets.
  std::vector<Index> stored_shape() const {
    std::vector<Index> shape = lowered.weights->shape.stored;
    if (sets > 1) shape.insert(shape.begin(), sets);
    return shape;
  }
};

/// Work on the weights of connections after each change that the `learner` makes, once every rule of the step is done.
struct WeightUpdate {
  AnyOp op;
  std::size_t owner = 0;  ///< the connection that asks for it
  std::size_t learner = 0;
  std::vector<std::size_t> inputs{};
  std::vector<std::size_t> outputs{};
};

struct Probe : Part {
  Observation observation;
};

struct Model {
  Simulation simulation;
  bool embedded = false;  ///< whether a program steps it, and so may feed its inputs and go on without end
  std::vector<Layer> layers;
  std::vector<Connection> connections;
  std::vector<WeightUpdate> weight_updates;  ///< in the order in which they run
  std::vector<Probe> probes;
  Names layer_names;
  Names input_names;                      ///< with their positions among the layers
  std::vector<SampleSchedule> schedules;  ///< the distinct ones of the input layers
  Value resolved;                         ///< the params with their defaults filled in; they describe the same model
  ParamsScope scope;
  Checkpointing checkpointing;
  ParameterChoices parameter_choices;
  std::optional<Training> training;  ///< set where the model was built to be trained
  /// In a rank's model, where the batch and the layers' shapes are those of its own share.
  RankCoords coords;
  Index whole_batch = 1;

  Range elements() const { return share_of(whole_batch, coords.split.parts[0], coords.at[0]); }
  /// Of an array with the batch and a layer's axes, of whose cells each rank holds those of `partition`. The whole
  /// array has the cells `all`, or else the layer's.
  Shard shard_of(std::size_t layer, const Partition& partition, std::optional<Cells> all = {}) const;

  /// The connection that holds the weights and parameters of connection `i`.
  std::size_t owner_of(std::size_t i) const { return connections[i].lowered.weights_of.value_or(i); }
  /// The layer in whose steps a probe's array is taken.
  std::size_t layer_of(const Watch& watch) const {
    return watch.of_weights() ? connections[watch.part].post : watch.part;
  }
  bool is_training_layer(std::size_t i) const {
    return training && !training->host && (i == training->figure_layer || i == training->label_layer);
  }
  bool is_endless() const { return embedded && simulation.steps == most_steps; }
  Dims extent_of(std::size_t layer) const { return layers[layer].shape.batched(simulation.batch); }
};

/// The weights, the bias and the parameters that a connection owns, with their paths. `Owner` is a Connection, or a
/// constant one.
template <class Owner>
auto named_weights(Owner& c) {
  std::vector<std::pair<std::string, decltype(&*c.lowered.weights)>> all;
  const std::string path = "connections/" + c.name;
  if (c.lowered.weights) all.emplace_back(path + "/weights", &*c.lowered.weights);
  for (std::size_t i = 0; i < c.lowered.parameters.size(); ++i)
    all.emplace_back(path + "/parameter_" + std::to_string(i), &c.lowered.parameters[i]);
  if (c.lowered.bias) all.emplace_back(path + "/bias", &*c.lowered.bias);
  return all;
}

inline const Weights& weights_of(const Model& model, const TrainedArray& array) {
  return array.of_layer ? model.layers[array.part].dynamics.trained->parameters[array.index].values
                        : *named_weights(model.connections[array.part])[array.index].second;
}

/// As checkpoints name it.
inline std::string path_of(const Model& model, const TrainedArray& array) {
  return array.of_layer ? "layers/" + model.layers[array.part].name + "/parameters/" + array.key
                        : named_weights(model.connections[array.part])[array.index].first;
}

/// The steps between the restarts that a layer's `restart_on` asks for, or 0.
inline Index restart_period(const Model& model, std::size_t layer) {
  const std::optional<std::size_t> input = model.layers[layer].restart_on;
  return input ? model.layers[*input].dynamics.source->stream.schedule.hold : 0;
}

/// When a connection's states return to their start.
inline Restarts synapse_restarts(const Model& model, const Connection& c) {
  Restarts restarts = c.restarts;
  restarts.add(restart_period(model, c.post));
  return restarts;
}

inline bool sees_this_step(const Model& model, const Connection& c) {
  return model.layers[c.pre].phase < model.layers[c.post].phase;
}

/// How many steps old the activity is that a connection delivers.
inline Index age_of(const Model& model, const Connection& c) { return c.delay + (sees_this_step(model, c) ? 0 : 1); }

}  // namespace gsyn
