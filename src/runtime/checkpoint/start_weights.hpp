#pragma once

#include "runtime/checkpoint/saved_weights.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

/// What a run notes beside the weights of a sparse connection. It is empty for any other.
std::string wiring_checksum(const Connection& c);

/// Follows the key simulation.weights_from, and does nothing for a model without it. The source is chosen after
/// planning, since a resumed run takes its own checkpoint and needs the other no more.
class StartWeights {
 public:
  /// Redirects the model's weights. None may be loaded before `find` or `resume_from`.
  explicit StartWeights(Model& model);

  /// Takes the source that the key names. Every rank calls it, and the root gets warnings.
  std::vector<std::string> find(Group& ranks);
  void resume_from(const std::filesystem::path& own_checkpoint);
  /// Notes in a checkpoint what was found, for the run that resumes from it.
  void describe(Hdf5File& checkpoint) const;
  /// Once all weights are loaded, so that a checkpoint that is deleted frees its space.
  void close() { source_->reset(); }
  /// What `find` chose when the run began, or an empty path.
  const std::filesystem::path& found() const { return found_; }
  /// Between `find` and `close`: the files that it chose.
  std::vector<std::filesystem::path> files() const;
  /// On the root: of the weights that the run began with, or an empty text where that is not known.
  const std::string& checksum() const { return checksum_; }
  /// Whether the source now has other weights than those of an earlier checksum. One that is gone has not.
  bool differs_from(const std::string& earlier_checksum) const;

 private:
  std::string checksum_of(const SavedWeights& source) const;

  std::optional<Value> key_;
  std::vector<WantedWeights> wanted_;
  std::set<std::string> layers_;
  std::shared_ptr<std::optional<SavedWeights>> source_ = std::make_shared<std::optional<SavedWeights>>();
  std::filesystem::path found_;
  std::string checksum_;
};

}  // namespace gsyn
