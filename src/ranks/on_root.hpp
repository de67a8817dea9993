#pragma once

#include "core/error.hpp"
#include "ranks/group.hpp"

namespace gsyn {

/// Runs `work` on the root alone, and gives every rank its text. An InputError is thrown on every rank, so that the job
/// can end in order.
template <class Work>
std::string on_root(Group& ranks, const Work& work) {
  enum Outcome : char { done, refused, refused_at_a_place };
  std::string text;
  try {
    if (ranks.is_root()) text = char{done} + work();
  } catch (const InputError& error) {
    text = (error.placed() ? char{refused_at_a_place} : char{refused}) + std::string(error.what());
  }
  text = ranks.broadcast(text, 0);
  if (text[0] == done) return text.substr(1);
  throw text[0] == refused ? InputError(text.substr(1)) : InputError::placed_already(text.substr(1));
}

}  // namespace gsyn
