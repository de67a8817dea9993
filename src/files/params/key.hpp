#pragma once

#include <limits>
#include <string>
#include <vector>

#include "files/params/value.hpp"

namespace gsyn {

/// One key of a type. A table of these drives parsing, error messages, `gsyn list` and the reference page.
/// A key is required unless it has a fallback or is optional.
struct Key {
  enum class Kind { integer, number, boolean, choice, text, custom };

  static Key integer(std::string name, std::string doc, Index least, Index most = std::numeric_limits<int>::max());
  /// Any number that float32 can hold.
  static Key number(std::string name, std::string doc);
  static Key boolean(std::string name, std::string doc);
  static Key choice(std::string name, std::string doc, std::vector<std::string> choices);
  /// A name or a path, which `expectation` describes.
  static Key text(std::string name, std::string doc, std::string expectation);
  /// A value that its type checks itself, against `expectation`. `words` are offered for a misspelling.
  static Key custom(std::string name, std::string doc, std::string expectation, std::vector<std::string> words = {});

  Key positive() const;
  Key non_negative() const;
  /// For a number: it must be below 1 too.
  Key fraction() const;
  /// For a number: a list, a distribution or a .npy file of such numbers will do too.
  Key or_array() const;
  Key fallback(std::string text) const;
  /// `meaning` tells the reader what happens without the key.
  Key optional(std::string meaning) const;

  bool accepts(const Value& value) const;
  bool required() const { return default_text.empty(); }

  std::string name;
  std::string doc;
  std::string expectation;
  Kind kind = Kind::custom;
  std::string default_text{};
  bool has_fallback = false;
  std::vector<std::string> choices{};
  Index least_integer = 0;
  Index most_integer = 0;
  double least_number = std::numeric_limits<float>::lowest();
  double most_number = std::numeric_limits<float>::max();
  bool takes_array = false;
};

using Keys = std::vector<Key>;

inline Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace gsyn
