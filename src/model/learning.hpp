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
  /// `pre` is the activity that the connection delivered in this step, with its reach. The own arrays follow.
  enum Operand : std::size_t { none, pre, post, reward, weights, first_array };

  struct Array {
    enum class Kind {
      pre,              ///< a value for each neuron that the operand `pre` has
      post,             ///< likewise
      weights,          ///< a value for each weight
      changes,          ///< a sum over synapses for each weight, which ranks add up before the update that clears it
      element_changes,  ///< such a sum for each batch element, which stays with its rank
    };

    std::string name;  ///< in checkpoints, so it must not change
    Kind kind = Kind::weights;
    bool restarts = false;           ///< it is cleared whenever the pre or the post layer restarts
    std::optional<Weights> start{};  ///< for the kind `weights`; or else 0
  };

  struct Work {
    AnyOp op;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    Blend blend = Blend::overwrite();
  };

  Schedule changes{};              ///< the steps after which the weights change
  bool watches_every_step = true;  ///< or else only those
  std::optional<std::size_t> reward_layer{};
  std::optional<Index> pre_age{};  ///< if set, `pre` is the activity of so many steps ago instead
  bool teaches = false;            ///< for a clone, whose sums go to the arrays of its original
  std::vector<Array> arrays{};
  std::vector<Work> watch{};
  std::vector<Work> update{};

  Schedule watches() const { return watches_every_step ? Schedule{} : changes; }

  /// Returns its operand.
  std::size_t add_array(std::string name, Array::Kind kind, bool restarts = false) {
    arrays.push_back({std::move(name), kind, restarts});
    return first_array + arrays.size() - 1;
  }
};

}  // namespace gsyn
