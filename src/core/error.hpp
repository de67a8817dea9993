#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace gsyn {

/// Where the user wrote something: a position in a file, or a command-line argument (line 0).
struct SourceLocation {
  std::shared_ptr<const std::string> source;
  std::int64_t line = 0;
  std::int64_t column = 0;

  static SourceLocation named(std::string source);
  SourceLocation at(std::int64_t new_line, std::int64_t new_column) const { return {source, new_line, new_column}; }
  /// `message` behind "file:line:column: ", or behind as much of that as is known.
  std::string prefix(const std::string& message) const;
};

/// A fault that the user can mend by changing a file or an argument. Every other exception is a failure of the run.
class InputError : public std::invalid_argument {
 public:
  explicit InputError(const std::string& message) : std::invalid_argument(message) {}
  InputError(const SourceLocation& location, const std::string& message)
      : std::invalid_argument(location.prefix(message)), placed_(location.source != nullptr) {}

  /// From the text of one that had a place.
  static InputError placed_already(const std::string& message) {
    InputError error(message);
    error.placed_ = true;
    return error;
  }

  bool placed() const { return placed_; }

 private:
  bool placed_ = false;
};

/// Runs `action`, and gives a place and a subject to any input error that comes without one.
template <class Action>
auto with_location(const SourceLocation& location, const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    if (error.placed()) throw;
    throw InputError(location, subject + ": " + error.what());
  }
}

}  // namespace gsyn
