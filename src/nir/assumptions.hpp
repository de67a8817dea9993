#pragma once

// What an importer must choose, since a NIR file does not say.

#include <optional>
#include <string>
#include <vector>

#include "nir/graph.hpp"

namespace gsyn::nir {

struct Question {
  struct Answer {
    std::string name;
    std::string meaning;
  };

  std::string name;  ///< of its flag, and of its hint in a file
  std::string topic;
  std::vector<Answer> answers;  ///< the usual one first
};

const std::vector<Question>& questions();

/// Answers each from the user's flags, or else from the node's hints, and keeps count.
class Assumptions {
 public:
  explicit Assumptions(Hints flags) : flags_(std::move(flags)) {}

  std::string about(const Node& node, const std::string& question, const std::optional<std::string>& usual = {});
  /// A line for each answer that was given.
  std::vector<std::string> lines() const;
  /// A line for each flag that nothing asked for.
  std::vector<std::string> idle_flags() const;

 private:
  Hints flags_;
  /// By question, answer and where it came from: the nodes.
  std::map<std::string, std::map<std::pair<std::string, std::string>, std::vector<std::string>>> given_;
};

}  // namespace gsyn::nir
