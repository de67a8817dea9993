#pragma once

#include "files/params/params.hpp"

namespace gsyn {

/// The runs that the section `sweep` describes. Keys that are in step change slowest, and the last of the product
/// fastest.
class Sweep {
 public:
  static constexpr Index most_runs = 10'000;

  struct Setting {
    std::string key;
    Value values;
    Index stride = 1;

    const Value& value(Index run) const { return values.items[run / stride % std::ssize(values.items)]; }
    /// On one line.
    std::string text(Index run) const;
  };

  /// Takes the section out of `root`, and gives nothing where there is none.
  static std::optional<Sweep> take_from(Value& root, const Keys& keys);

  Index runs() const { return runs_; }
  const std::vector<Setting>& settings() const { return settings_; }
  /// Whether it sets this key, or one that contains it.
  bool replaces(std::string_view key) const;
  Value params_of(Value root, Index run) const;
  /// Unless the folders are listed, a name that follows from the run's values, so that it keeps its folder when the
  /// lists grow.
  std::string folder_of(Index run) const;

 private:
  void add(const Value& lists, const std::string& path, const SourceLocation& location);

  std::vector<Setting> settings_;
  std::vector<std::string> folders_;
  Index runs_ = 1;
};

}  // namespace gsyn
