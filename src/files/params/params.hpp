#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "core/names.hpp"
#include "files/formats/data_files.hpp"
#include "files/params/key.hpp"

namespace gsyn {

/// What all the parts of one params file share while it is read.
struct ParamsScope {
  std::filesystem::path folder;  ///< what paths are relative to
  std::vector<std::filesystem::path> files{};
  std::vector<std::string> warnings{};
  /// Checks that read whole data files. They wait until the model is known to fit in memory.
  std::vector<std::function<void()>> data_checks{};
  /// What each absolute path in the resolved params stands for.
  std::multimap<std::string, std::shared_ptr<const DataFiles>> data{};
  /// The single files among those that are read while the model runs.
  std::vector<std::shared_ptr<const DataFiles>> streamed{};
};

/// One mapping, checked against its key table, with the fallbacks filled in.
class Params {
 public:
  /// `subject`, such as "layer 'conv1'", starts every message, and `place` is where it is named.
  Params(const Value& map, Keys keys, std::string subject, SourceLocation location, ParamsScope& scope);

  bool has(std::string_view key) const { return values_.entry(key) != nullptr; }
  /// Whether the user wrote the key, as opposed to its having a fallback.
  bool given(std::string_view key) const { return given_.contains(key); }
  const Value& value(std::string_view key) const;
  Index integer(std::string_view key) const { return value(key).integer().value(); }
  double number(std::string_view key) const { return value(key).number().value(); }
  float single(std::string_view key) const { return static_cast<float>(number(key)); }
  bool boolean(std::string_view key) const { return value(key).boolean().value(); }
  const std::string& text(std::string_view key) const { return value(key).text; }
  /// The file that the key names. The resolved params get its absolute path.
  std::filesystem::path file(const std::string& key);
  /// After `file`: the run goes on reading that file, and must stop if it changes.
  void stream(std::string_view key) const;
  /// After `file`: that folder or list stands for these files.
  std::shared_ptr<const DataFiles> add_files(std::string_view key, std::vector<std::filesystem::path> paths) const;
  /// The position among `names` of the one that the key gives. `what` is such as "layer".
  std::size_t lookup(std::string_view key, const std::string& what, const Names& names) const;

  /// Checks `part`, which is the key's value or an item of it.
  Index integer_in(std::string_view key, const Value& part, Index least, Index most) const;

  /// The params in which `key` stands alone, with item `i` of its list as its value.
  Params item(const std::string& key, std::size_t i) const;

  /// Puts a derived or normalised value into the resolved params. References to values do not outlast this.
  void resolve(const std::string& key, Value value);
  /// Takes a key out of them, once another stands for it.
  void forget(std::string_view key) { values_.erase(key); }
  const Value& resolved() const { return values_; }

  /// The place of the key's value or, without the key, of the subject.
  const SourceLocation& location(std::string_view key) const { return has(key) ? value(key).location : location_; }
  const std::string& subject() const { return subject_; }
  ParamsScope& scope() const { return *scope_; }
  [[noreturn]] void fail(std::string_view key, const std::string& message) const;
  /// Fails with "found <part>, expected <what the key table says>".
  [[noreturn]] void reject(std::string_view key, const Value& part) const;
  /// Gives each message once.
  void warn(std::string_view key, const std::string& message) const;
  /// Adds a data check, whose errors are blamed on the key.
  void check_later(std::string_view key, std::function<void()> check) const;

  /// Runs `action`, and blames the key for its input errors.
  template <class Action>
  auto about(std::string_view key, const Action& action) const {
    return with_location(location(key), subject_ + ": " + std::string(key), action);
  }

  const Key* find_key(std::string_view name) const;

 private:
  Keys keys_;
  std::string subject_;
  SourceLocation location_;
  ParamsScope* scope_;
  Value values_;
  std::set<std::string, std::less<>> given_;
  mutable std::set<std::string> warned_;
};

/// The message for a key that is not among `names`.
std::string unknown_key_message(const Entry& entry, const std::vector<std::string>& names);

}  // namespace gsyn
