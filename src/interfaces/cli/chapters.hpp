#pragma once

// The types and keys as `gsyn list` presents them, with those for PetaVision's models apart.

#include <string>
#include <string_view>
#include <vector>

#include "files/params/key.hpp"
#include "interfaces/jobs/model_options.hpp"

namespace gsyn {

/// A type, a section of a params file, or what all types of one kind share.
struct Topic {
  std::string name;
  std::string doc;
  Keys keys{};
  Keys petavision_keys{};      ///< the further keys of one of gsyn's own topics
  bool is_petavision = false;  ///< as a whole
  std::string definition{};
};

/// The types of one kind.
struct Chapter {
  Topic common;  ///< its name is the kind
  std::vector<Topic> types{};
};

struct Chapters {
  explicit Chapters(const ModelOptions& options);

  std::vector<Topic> sections;  ///< the simulation is the first
  std::vector<Chapter> kinds;
};

inline constexpr std::string_view formula_symbols =
    "In formulas, G is a neuron's drive (its excitatory minus its inhibitory input in this step), V its potential, A "
    "its "
    "activity, and dt the length of a step.";

}  // namespace gsyn
