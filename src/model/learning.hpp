#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/index.hpp"
#include "ops/op.hpp"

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
    bool restarts = false;  ///< it is cleared whenever the pre or the post layer restarts
  };

  struct Work {
    AnyOp op;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    Blend blend = Blend::overwrite();
  };

  Index period = 1;                ///< the weights change after steps period, 2 · period, …
  bool watches_every_step = true;  ///< or else only those
  std::optional<std::size_t> reward_layer{};
  std::vector<Array> arrays{};
  std::vector<Work> watch{};
  std::vector<Work> update{};

  Index watch_period() const { return watches_every_step ? 1 : period; }

  /// Returns its operand.
  std::size_t add_array(std::string name, Array::Kind kind, bool restarts = false) {
    arrays.push_back({std::move(name), kind, restarts});
    return first_array + arrays.size() - 1;
  }
};

}  // namespace gsyn
