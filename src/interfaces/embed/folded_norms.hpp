#pragma once

#include "interfaces/embed/stepper.hpp"

namespace gsyn::embed {

/// Folds each batch normalisation, unless a host may read the layer before it and that cannot be computed afterwards.
void fold_for_host(Model& model);

/// Keeps what folding takes from a model: a connection, the layer that it leads to, and the normalisation of that.
/// Once a host asks for one, they get a small model of their own, which takes the latest step again.
class FoldedNorms {
 public:
  FoldedNorms() = default;
  FoldedNorms(const FoldedNorms&) = delete;
  FoldedNorms& operator=(const FoldedNorms&) = delete;

  /// Folds the model, whose weights then follow those that are kept here.
  void fold(Model& model);
  /// The model before that, if any.
  const std::optional<Model>& unfolded() const { return unfolded_; }

  bool has_layer(const std::string& name) const;
  bool has_connection(const std::string& name) const;
  /// The names in the folded model of the connections that stand for these.
  std::vector<std::string> joined_names() const;

  /// With the activity of the main plan's latest step.
  ModelArrays& arrays(Stepper& main, Backend& backend);
  /// These two need no memory on the device.
  std::vector<float> weights(const std::string& connection, const std::string& key);
  void set_weights(const std::string& connection, const std::string& key, std::span<const float> values);

 private:
  struct Fold {
    std::size_t first;
    std::size_t norm;
  };
  struct Held {
    Weights source;
    std::vector<float> values{};  // once they are loaded
  };

  Model small_model() const;

  std::optional<Model> unfolded_;
  std::vector<Fold> folds_;
  std::map<std::pair<std::string, std::string>, Held> held_;  // by connection and key
  Group alone_;
  Model own_;
  Program program_;
  std::optional<Stepper> stepper_;
  Index shown_moment_ = -1;
};

}  // namespace gsyn::embed
