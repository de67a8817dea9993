#pragma once

// Reading a group's settings, and collecting what the user must be told of them.

#include <set>

#include "frontends/petavision/syntax.hpp"

namespace gsyn::pv {

/// Each message is behind its place.
struct Findings {
  std::set<std::pair<std::int64_t, std::string>> errors;  ///< by line
  std::set<std::pair<std::int64_t, std::string>> warnings;
  std::set<std::string> harmless_keys;
  std::set<std::string> idle_keys;  ///< known ones that do not apply where they stand, as group.key

  /// Throws one InputError with all the errors.
  void require_none() const;
  std::vector<std::string> notes(const SourceLocation& file) const;
};

/// Ends the work on a group, whose fault is among the findings already.
struct Abandoned : std::exception {};

/// Numbers this large stand for infinity, also after PetaVision has printed them with six digits.
inline bool is_infinite(double number) { return number > 1e38 || number < -1e38; }

class Settings {
 public:
  Settings(const Group& group, Findings& findings) : group_(&group), findings_(&findings) {}

  const std::string& type() const { return group_->type; }
  const std::string& name() const { return group_->name; }
  /// That of the setting or, without it, of the group.
  const SourceLocation& location(std::string_view key = {}) const;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  /// Each key is required unless it has a fallback.
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  /// Each notes a number outside its range, and goes on.
  double positive(std::string_view key, double fallback) const;
  double fraction(std::string_view key, double fallback) const;
  Index whole(std::string_view key, std::optional<Index> fallback, Index least, Index most = largest_whole) const;
  bool flag(std::string_view key, bool fallback) const { return number(key, fallback ? 1 : 0) != 0; }
  /// It is empty without the key.
  std::vector<double> numbers(std::string_view key) const;
  /// NULL is empty.
  std::string text(std::string_view key, const std::optional<std::string>& fallback = {}) const;
  /// The one of `choices` that it gives, in any letter case and with any spaces and underscores.
  std::string choice(std::string_view key, const std::vector<std::string>& choices,
                     const std::optional<std::string>& fallback = {}) const;

  /// Notes an error, and goes on.
  void refuse(std::string_view key, const std::string& text) const;
  [[noreturn]] void fail(std::string_view key, const std::string& text) const;
  void warn(std::string_view key, const std::string& text) const;
  /// For a model that touches one of PetaVision's faults, which `fault` describes.
  void differs(std::string_view key, const std::string& fault) const;

  /// Runs `work`, and notes an input error of it under the key.
  template <class Work>
  auto about(std::string_view key, const Work& work) const {
    try {
      return work();
    } catch (const InputError& error) {
      fail(key, error.what());
    }
  }

  /// Refuses the settings that ask for what gsyn lacks.
  void refuse_unsupported() const;
  /// Once all is read: sorts the other keys into harmless, idle and unknown ones.
  void review(bool unknown_is_error) const;

  static constexpr Index largest_whole = 2'147'483'647;

 private:
  const Setting* find(std::string_view key) const;
  const Datum* given(std::string_view key, bool required, Datum::Kind kind) const;
  std::pair<std::int64_t, std::string> message(std::string_view key, const std::string& text) const;

  const Group* group_;
  Findings* findings_;
  mutable std::set<std::string, std::less<>> asked_;
};

}  // namespace gsyn::pv
