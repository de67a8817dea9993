#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include <map>
#include <memory>
#include "core/error.hpp"
#include "core/index.hpp"

namespace gsyn {

struct Entry;

/// An array that a front end makes in place of a .npy file.
struct HeldArray {
  std::vector<Index> shape;
  std::function<std::vector<float>()> make;  ///< in C order; it gives the same values on each call
  std::string source{};                      ///< the file that it is made of, if any
};

/// Params as the user wrote them, whatever the file format: a tree of text, with the place of every part.
struct Value {
  enum class Kind { nothing, scalar, list, map };

  Value();
  explicit Value(Kind what, SourceLocation where = {}, std::string scalar_text = {});

  Kind kind = Kind::nothing;
  SourceLocation location;
  std::string text;
  std::vector<Value> items;
  std::vector<Entry> entries;
  bool anchored = false;                   ///< whether it was named for reuse elsewhere in the file
  bool overrides = false;                  ///< whether it was given apart from the file, as by --set
  std::shared_ptr<const HeldArray> array;  ///< if set, the text is the name under which it is saved beside the params
  std::shared_ptr<const std::string> document;  ///< of a scalar that was read from a text with lines

  static Value scalar(std::string text, SourceLocation location = {});
  static Value list(std::span<const Index> numbers);
  static Value map(SourceLocation location = {});

  bool is(Kind other) const { return kind == other; }
  const Entry* entry(std::string_view key) const;
  Value* find(std::string_view key);
  /// Replaces the value of `key`, or adds the key at the end.
  Value& set(const std::string& key, Value value);
  /// Does nothing if `key` is absent.
  void erase(std::string_view key);

  /// Decimal only, so 010 is ten. 1e3 and 1_000 are integers too.
  std::optional<Index> integer() const;
  /// Finite numbers only.
  std::optional<double> number() const;
  std::optional<bool> boolean() const;

  /// The place of a byte of its text, or its own where the file spells that otherwise.
  SourceLocation location_of(std::size_t offset) const;

  /// For the "found ..." of a message.
  std::string description() const;
};

struct Entry {
  std::string key;
  SourceLocation location;
  Value value;
};

/// Those anywhere in the tree, by name.
std::map<std::string, std::shared_ptr<const HeldArray>> held_arrays(const Value& root);

}  // namespace gsyn
