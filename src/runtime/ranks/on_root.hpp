#pragma once

#include "core/error.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

/// One that all ranks throw together, so that they can go on or end in order.
struct JointError : InputError {
  explicit JointError(const InputError& error) : InputError(error) {}
};

/// Runs `work` on the root alone, and gives every rank its text. An InputError becomes a JointError.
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
  throw JointError(text[0] == refused ? InputError(text.substr(1)) : InputError::placed_already(text.substr(1)));
}

}  // namespace gsyn
