#pragma once

// How a resumed run and a sweep know that the data is still the same.

#include <future>
#include <map>
#include <stop_token>

#include "model/model.hpp"

namespace gsyn {

/// The checksums of whole data sets, each computed once. A large set is read on a thread of its own.
class Checksums {
 public:
  /// One for each file, or none at all where a file has changed since the model was loaded, or cannot be read.
  using Result = std::shared_future<std::vector<std::uint32_t>>;

  Checksums() = default;
  Checksums(const Checksums&) = delete;
  Checksums& operator=(const Checksums&) = delete;
  ~Checksums();

  /// Sets with the same stamp share a result.
  Result start(const std::shared_ptr<const DataFiles>& data, const std::string& stamp);

 private:
  std::stop_source stop_;
  std::map<std::string, Result> results_;
};

/// By key of the params: "stamp S", and then " checksum C" if that is known. A stamp sums up sizes and times.
/// Before both, "without N " says that they leave out a damaged file of a folder or a list.
using DataRecord = std::map<std::string, std::string>;

class Fingerprints {
 public:
  Fingerprints(const Model& model, Checksums& checksums, bool with_plugins);

  bool has(const std::string& key) const { return sets_.contains(key); }
  /// Takes the checksums of small sets, whose files may be replaced once the run has loaded them.
  void start_small() const;
  /// Begins to take all others too.
  void start_all() const;
  /// The file of a folder or a list that this error names has given no sample, and may be mended before a resume.
  void leave_out_damaged(const std::string& error);
  /// It waits for the checksums of all but very large sets.
  DataRecord record() const;
  /// Says which data is not what it was, if any. Otherwise later records keep the checksums that this one has.
  std::optional<std::string> change_since(const DataRecord& saved);

 private:
  struct DataSet {
    std::string path;
    std::string stamp;
    bool is_huge = false;
    std::shared_ptr<const DataFiles> files;
    std::optional<std::size_t> damaged{};
    std::string known{};
  };

  static std::string start_of(const DataSet& set);
  std::string text_of(const DataSet& set, bool waits) const;

  Checksums* checksums_;
  std::map<std::string, DataSet> sets_;
};

}  // namespace gsyn
