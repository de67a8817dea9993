#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compute/ops/op.hpp"
#include "core/index.hpp"
#include "model/schedule.hpp"
#include "model/weights.hpp"

namespace gsyn {

/// What a learning rule makes of its keys: a few ops that follow a step's updates, on arrays of the rule's own.
struct Learning {
  /// `pre` is the activity that the connection delivered in this step, with its reach. Listed synapses have a
  /// SynapseTable for each side, and the ActivityHistory of their delivery. The own arrays follow.
  enum Operand : std::size_t { none, pre, post, reward, weights, by_pre, by_post, delivered, first_array };

  struct Array {
    enum class Kind {
      pre,              ///< a value for each neuron that the operand `pre` has
      post,             ///< likewise
      weights,          ///< a value for each weight
      changes,          ///< a sum over synapses for each weight, which ranks add up before the update that clears it
      element_changes,  ///< such a sum for each batch element, which stays with its rank
      // For listed synapses.
      pre_history,     ///< an ActivityHistory, which is cleared whenever the connection restarts
      post_history,    ///< likewise
      pre_traces,      ///< a frame for each of that history's
      post_traces,     ///< likewise
      element_states,  ///< a value for each synapse and batch element
      element_times,   ///< likewise, as int32
      sent,            ///< likewise. The delivery takes it for the weights, and it does not outlast the step.
    };

    std::string name;  ///< in checkpoints, so it must not change
    Kind kind = Kind::weights;
    bool restarts = false;           ///< it is cleared whenever the pre or the post layer restarts
    std::optional<Weights> start{};  ///< for the kind `weights`; or else 0
    float start_value = 0;           ///< for the kind `element_states`
  };

  struct Work {
    AnyOp op;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    Blend blend = Blend::overwrite();
    bool waits_for_change = false;  ///< whether it watches only the steps after which the weights change
  };

  Schedule changes{};              ///< the steps after which the weights change
  bool watches_every_step = true;  ///< or else only those
  std::optional<std::size_t> reward_layer{};
  std::optional<Index> pre_age{};  ///< if set, `pre` is the activity of so many steps ago instead
  bool teaches = false;            ///< for a clone, whose sums go to the arrays of its original
  std::vector<Array> arrays{};
  std::vector<Work> watch{};
  std::vector<Work> update{};
  std::vector<Work> before_delivery{};
  /// If set, it stands for the last that watches and for the update, where the weights change on each step and nothing
  /// comes between the two. The update then only brings new weights within their bounds.
  std::optional<Work> at_once{};
  bool takes_elements_in_turn = false;  ///< whether each changes the weights that the next one sees

  Schedule watches() const { return watches_every_step ? Schedule{} : changes; }

  /// Returns its operand.
  std::size_t add_array(std::string name, Array::Kind kind, bool restarts = false) {
    arrays.push_back({std::move(name), kind, restarts});
    return first_array + arrays.size() - 1;
  }
};

}  // namespace gsyn
