#pragma once

#include "model/model.hpp"

namespace gsyn {

/// The right answers.
struct AnswerKey {
  using LabelOf = std::function<Index(Index sample)>;

  std::function<LabelOf()> open;
  std::vector<std::string> class_names{};
};

/// From the key `labels`, or else from the input's own labels. The key `layer` has named the classes' neurons.
AnswerKey read_answer_key(Params& params, const Layer& input, Index classes);

}  // namespace gsyn
