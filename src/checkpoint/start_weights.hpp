#pragma once

#include "checkpoint/hdf5_file.hpp"
#include "model/model.hpp"
#include "ranks/group.hpp"

namespace gsyn {

/// Follows the key simulation.weights_from, and does nothing for a model without it. The checkpoint is chosen after
/// planning, since a resumed run takes its own and needs the other no more.
class StartWeights {
 public:
  /// Redirects the model's weights. None may be loaded before `find` or `resume_from`.
  explicit StartWeights(Model& model);

  /// Takes the checkpoint that the key names. Every rank calls it, and the root gets warnings.
  std::vector<std::string> find(Group& ranks);
  void resume_from(const std::filesystem::path& own_checkpoint);
  /// Notes in a checkpoint what was found, for the run that resumes from it.
  void describe(Hdf5File& checkpoint) const;
  /// Once all weights are loaded, so that a checkpoint that is deleted frees its space.
  void close() { file_->reset(); }
  /// What `find` chose when the run began, or an empty path.
  const std::filesystem::path& found() const { return found_; }

 private:
  struct Wanted {
    std::string name;
    Extents shape;
    Place place;
  };

  void check(const std::string& path, std::vector<std::string>& warnings) const;

  std::optional<Value> key_;
  std::vector<Wanted> wanted_;
  std::shared_ptr<std::optional<Hdf5File>> file_ = std::make_shared<std::optional<Hdf5File>>();
  std::filesystem::path found_;
};

}  // namespace gsyn
