#pragma once

#include <map>

#include "files/formats/hdf5_file.hpp"
#include "model/model.hpp"

namespace gsyn {

/// An array of a model that another run may have saved.
struct WantedWeights {
  std::string name;  ///< in a checkpoint
  WeightShape shape;
  SourceLocation location;
  std::string connection;  ///< as it was declared
  /// The shape of a file with all sets, and the set among those.
  std::vector<Index> file_shape{};
  Index set = 0;
  std::string wiring{};  ///< the checksum, for the weights of a sparse connection
  std::string file_name{};
};

/// The latest weights of another run: those of its newest checkpoint and, where it ended after that, its files of
/// learned weights.
class SavedWeights {
 public:
  /// Takes a checkpoint, a folder of them, or an output folder. Returns a text from which each rank makes its own.
  static std::string find(const std::filesystem::path& given, const std::vector<WantedWeights>& wanted,
                          std::vector<std::string>& warnings);
  explicit SavedWeights(const std::string& found);

  const std::vector<std::filesystem::path>& files() const { return files_; }
  /// The checkpoint or, with files of learned weights, their folder.
  std::filesystem::path origin() const;
  const Hdf5File& checkpoint() const { return checkpoint_.value(); }
  bool has(const WantedWeights& wanted) const;
  /// Throws InputError for another shape.
  RowReader open(const WantedWeights& wanted) const;
  /// The checksum of the wiring that the weights had, unless an earlier version saved them.
  std::string wiring_of(const WantedWeights& wanted) const;
  /// The neurons' parameters that a training has changed with these weights, each as LAYER.KEY.
  std::vector<std::string> trained_parameters() const;

 private:
  const std::filesystem::path* file_of(const WantedWeights& wanted) const;

  std::vector<std::filesystem::path> files_;
  std::optional<Hdf5File> checkpoint_;
  std::map<std::string, std::filesystem::path> learned_;
};

}  // namespace gsyn
