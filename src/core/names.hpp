#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace gsyn {

/// Names in order, each with a position that is found in constant time.
class Names {
 public:
  Names() = default;
  explicit Names(const std::vector<std::string>& names) {
    for (const std::string& name : names) add(name, names_.size());
  }

  void add(const std::string& name, std::size_t position) {
    positions_.emplace(name, position);
    names_.push_back(name);
  }

  std::optional<std::size_t> find(const std::string& name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
  }

  const std::vector<std::string>& all() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::size_t> positions_;
};

}  // namespace gsyn
