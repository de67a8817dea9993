#pragma once

// A whole model within another program.

#include <functional>
#include <variant>

#include "gsyn/embed.hpp"

namespace gsyn::embed {

struct SimulationOptions {
  std::string device = "auto";  ///< a GPU is the current CUDA device
  std::string route = "auto";
  int threads = 0;  ///< on the CPU; 0 for OpenMP's choice
  /// The folder for the probes' files and the learned weights. Without one, the probes are left out.
  std::optional<std::string> output{};
  /// The layers whose activity may be read; without a list, all. The others need not be stored, which is faster.
  std::optional<std::vector<std::string>> readable{};
  /// The host's cudaStream_t. Every call waits for the work on it, and has ended its own when it returns.
  void* stream = nullptr;
  bool train = false;   ///< as `gsyn train` does. Its steps come in whole batches, and only weights can be read.
  bool resume = false;  ///< from the newest checkpoint in the output folder
};

/// What an input layer shows: [frames, samples, …shape], without gaps, on the host.
struct Sequences {
  std::variant<const float*, const std::uint8_t*> data;
  Extents shape;
  std::string layer{};  ///< it may be empty where only one is fed, or the model has only one input
};

struct SequenceOptions {
  struct Output {
    std::string layer;
    std::string variable = "activity";  ///< or a state
  };

  /// Without any, those of a NIR file, or else that of a training's loss, or else the one that leads to no other.
  /// An empty name stands for that layer too.
  std::vector<Output> outputs{};
  bool batch_first = false;  ///< whether the samples come before the frames, in inputs and outputs
  /// Without it, the features come first for a NIR file and for an input with `features: first`.
  std::optional<Format> format{};
  /// Each sample starts from rest, and the simulation's own states and steps stay as they are. Otherwise one batch
  /// goes on from those, as with `feed` and `step`.
  bool reset = true;
};

struct Progress {
  std::int64_t steps = 0;
  std::string figures;  ///< of a training, such as "epoch 2, loss 0.3121, accuracy 88.70%"
};

/// What the axes of the file of a `record` probe, [frames, batch, …], stand for.
struct RecordAxes {
  std::optional<std::int64_t> period;  ///< the steps from frame to frame; none where the file has samples instead
  std::vector<std::int64_t> neurons;   ///< of each value of a batch element, counted through the whole layer
};

/// It serves one thread at a time, in one process.
///
/// An array is named by a layer and "activity", a state such as "v", or "input" for an input layer without a source; or
/// by a connection and a key that takes an array, such as "weights". A layer's are [batch, …shape], and a connection's
/// are in PyTorch's order.
class Simulation {
 public:
  explicit Simulation(const Params& params, const SimulationOptions& options = {});
  Simulation(Simulation&& other) noexcept;
  Simulation& operator=(Simulation&& other) noexcept;
  /// Calls `close`, but cannot report its errors. A model without planned steps then counts as unfinished.
  ~Simulation();

  /// It may go past the planned steps. `should_stop` is asked a few times a second.
  void step(std::int64_t count = 1, const std::function<bool()>& should_stop = {});
  std::int64_t steps_done() const;
  /// Unlike any other call, this one may be made by the `should_stop` of `step`.
  Progress progress() const;
  /// simulation.steps, or else what uses an input's source up. A model with neither has none.
  std::optional<std::int64_t> steps_planned() const;

  /// Returns all states and the count of steps to their start. The weights stay.
  void reset();

  /// Takes whole sequences through the model, a batch at a time. Each output is [steps, samples, …shape]. After
  /// `should_stop` or an error it has changed nothing, and the first gives no outputs.
  std::vector<Values> operator()(const std::vector<Sequences>& inputs, const SequenceOptions& options = {},
                                 const std::function<bool()>& should_stop = {});

  /// An input layer without a source shows these from the next step on.
  void feed(const std::string& layer, const ConstTensorView& values) { write(layer, "input", values); }
  Values read(const std::string& part, const std::string& variable = "activity");
  /// From packed floats on the host or the simulation's device.
  void write(const std::string& part, const std::string& variable, const ConstTensorView& values);
  /// The memory itself. What is written to it counts from the next step on. Activity is not writable, and is that of
  /// the latest step only until the next. A matrix has its layers' axes taken apart, features first.
  Array view(const std::string& part, const std::string& variable = "activity");

  /// Of a sparse connection: pre neuron, post neuron, weight and own delay, for one synapse after another.
  std::vector<double> synapses(const std::string& connection);

  /// Into the output folder. Returns the file's path.
  std::string save_checkpoint();

  Device device() const;
  const std::vector<std::string>& warnings() const;
  /// The text of run.json: routes, firing rates, speed and, once it is closed, the probes' results.
  std::string report() const;
  /// The text of resolved.yaml.
  std::string resolved_params() const;
  RecordAxes record_axes(const std::string& probe) const;
  /// The page of `gsyn report`, from `report()` and `resolved_params()`. Its figures need the folder that was written.
  static std::string report_html(const std::string& report, const std::string& resolved_params,
                                 const std::optional<std::string>& output = {});
  /// That page's diagram of the network, to stand in any other page.
  static std::string network_html(const std::string& report, const std::string& resolved_params);
  /// Completes the output folder and lets go of it. The simulation can then be read, but not stepped.
  /// Unless it has `finished`, the learned weights of an earlier run in that folder are kept too.
  void close(bool finished = true);

 private:
  class Run;
  Run& run() const;

  std::unique_ptr<Run> run_;
};

}  // namespace gsyn::embed
