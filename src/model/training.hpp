#pragma once

// What `gsyn train` adds to a model.

#include <map>
#include <memory>
#include <set>

#include "compute/ops/loss.hpp"
#include "compute/ops/optimiser.hpp"
#include "compute/ops/update.hpp"
#include "equations/differentiate.hpp"
#include "files/params/value.hpp"
#include "model/weights.hpp"

namespace gsyn {

/// A parameter of a layer's neurons that is to be trained.
struct ParameterChoice {
  enum class Sharing { as_given, layer, feature, neuron };

  std::string name;
  Sharing sharing = Sharing::as_given;
  SourceLocation location{};
};
/// By layer.
using ParameterChoices = std::map<std::string, std::vector<ParameterChoice>>;

/// How a layer's coefficients follow from its trained parameters.
struct TrainedParameters {
  struct Parameter {
    std::string name;
    Weights values;  ///< one, or one for each feature or neuron
    float least;
    float most;
  };

  std::vector<Parameter> parameters;
  std::vector<std::size_t> coefficients;  ///< of the layer's update
  Index count = 1;                        ///< of the values in the array of each
  /// Takes each parameter as a channel of that length, and gives each of those arrays as a state.
  Update derive;
  std::vector<std::optional<Weights>> arrays;  ///< of its own coefficients
};

/// An array that a training saves, under a key of a layer or a connection.
struct TrainedArray {
  enum class Role {
    weights,
    bias,       ///< it has no weight decay, as neither of the next two has
    statistic,  ///< it follows the batches' own
    frozen,
  };

  bool of_layer = false;
  std::size_t part = 0;
  std::size_t index = 0;  ///< among a layer's trained parameters, or a connection's `named_weights`
  std::string key;
  Role role = Role::weights;
};

/// The sums over the samples of the present epoch.
struct EpochFigures {
  double loss = 0;
  double correct = 0;
  Index samples = 0;
};

struct Training {
  struct Penalty {
    double weight = 0;
    double target = 0;
    std::vector<std::size_t> layers{};
  };

  /// A program that has the loss and the optimiser. It gives the inputs and the masks of dropout, and the gradients of
  /// the outputs.
  struct Host {
    std::vector<std::size_t> outputs{};
    std::set<std::size_t> differentiated_inputs{};
    std::set<std::size_t> masks_by_step{};  ///< the other layers' masks last a sample
  };

  bool validates = false;  ///< whether it only goes forwards
  std::optional<Host> host;
  Loss loss;
  std::size_t loss_layer = 0;
  std::optional<std::size_t> target_layer;
  // These two layers are gsyn's own.
  std::optional<std::size_t> label_layer;
  std::size_t figure_layer = 0;  ///< its activity is the figures of the Loss
  Penalty penalty;
  equations::Surrogate surrogate;
  Optimiser optimiser;
  Index truncation = 0;                   ///< no gradient crosses a multiple of so many steps; 0 for none
  std::map<std::size_t, double> dropout;  ///< by layer
  std::vector<TrainedArray> arrays;
  std::optional<Value> validation_params;  ///< those of the model that validates
  std::shared_ptr<EpochFigures> figures = std::make_shared<EpochFigures>();

  /// The layers at which gradients start.
  std::vector<std::size_t> judged_layers() const {
    std::vector<std::size_t> layers = host ? host->outputs : penalty.layers;
    if (!host) layers.push_back(loss_layer);
    return layers;
  }
  Index sample_steps() const { return loss.schedule.hold; }
  Index epoch_steps() const { return loss.schedule.rounds() * loss.schedule.hold; }
};

}  // namespace gsyn
