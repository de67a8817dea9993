#pragma once

#include "interfaces/embed/folded_norms.hpp"
#include "interfaces/jobs/job.hpp"

namespace gsyn::embed {

/// A simulation's arrays as its params name them, whether its plan has them or has folded them.
class NamedArrays {
 public:
  NamedArrays(const Job& job, Stepper& stepper, FoldedNorms& folded) : job_(job), stepper_(stepper), folded_(folded) {}

  /// With every layer and connection of the params.
  const Model& model() const { return folded_.unfolded() ? *folded_.unfolded() : job_.model; }

  Values read(const std::string& part, const std::string& variable);
  void write(const std::string& part, const std::string& variable, const ConstTensorView& values);
  Array view(const std::string& part, const std::string& variable);
  /// As for ModelArrays.
  std::vector<float> weights(const std::string& connection, const std::string& key);
  void set_weights(const std::string& connection, const std::string& key, std::span<const float> values);
  /// For checkpoints: the weights that no step changes, and what was fed.
  std::vector<StateArray> fixed_weights();
  std::vector<StateArray> fed_values();

  /// These two go around any steps.
  void before_steps();
  void after_steps();
  /// It rises whenever a connection's arrays may have changed.
  Index version();

 private:
  ModelArrays& holder_of(const std::string& part, const std::string& variable);
  const TrainedArray* trained_parameter(const std::string& part, const std::string& variable) const;
  void note_change(const std::string& connection);

  /// Each view of a connection's array holds a copy of its token.
  struct Changes {
    std::shared_ptr<int> token = std::make_shared<int>();
    bool is_pending = false;

    bool is_viewed() const { return token.use_count() > 1; }
    /// Whether there may have been any since the last call.
    bool take() { return std::exchange(is_pending, is_viewed()); }
  };

  const Job& job_;
  Stepper& stepper_;
  FoldedNorms& folded_;
  Changes of_any_;
  Changes of_folded_;
  Index version_ = 0;
};

}  // namespace gsyn::embed
