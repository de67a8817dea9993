#pragma once

// What an importer must choose, since a NIR file does not say.

#include <optional>
#include <string>
#include <vector>

#include "frontends/nir/libraries.hpp"

namespace gsyn::nir {

struct Question {
  struct Answer {
    std::string name;
    std::string meaning;
  };

  std::string name;  ///< of its flag, and of its hint in a file
  std::string topic;
  std::vector<Answer> answers;  ///< the plain one first
};

const std::vector<Question>& questions();

/// What the user says of a file.
struct Choices {
  std::optional<std::string> from;  ///< among the libraries()
  std::optional<double> dt;
  Hints answers;  ///< to the questions()
};

/// Answers each from the user's flags, the node's hints, or the libraries that may have written the graph.
class Assumptions {
 public:
  Assumptions(const Graph& graph, Choices choices);

  /// Only the named library, or else all that the graph does not rule out.
  const std::vector<const Library*>& origins() const { return origins_; }
  /// Whether the user or the graph itself names that library among the origins.
  bool points_to(const std::string& library) const;
  double dt() const { return step_.length.value_or(1); }
  /// `same` maps an answer to another that has the same effect on this node.
  std::string about(const Node& node, const std::string& question, const std::optional<std::string>& plain = {},
                    const Hints& same = {});
  /// Throws InputError where the step is unknown or the origins disagree. Until then, answers are provisional.
  void check_settled() const;

  /// A line for the step, and for each answer that was given.
  std::vector<std::string> lines() const;
  /// A line for each flag that nothing asked for, or that the file speaks against.
  std::vector<std::string> warnings() const;

 private:
  Step find_step(const Graph& graph) const;
  /// By answer: the libraries that give it.
  using Votes = std::map<std::string, std::vector<std::string>>;
  Votes votes_on(const Node& node, const std::string& question, const std::string& plain, const Hints& same) const;

  Choices choices_;
  bool is_own_export_;
  std::vector<const Library*> fitting_;  ///< those whose marks the graph has
  std::vector<const Library*> origins_;
  Step step_;
  std::map<std::string, Votes> open_;
  /// By question, answer and where it came from: the nodes.
  std::map<std::string, std::map<std::pair<std::string, std::string>, std::vector<std::string>>> given_;
};

}  // namespace gsyn::nir
