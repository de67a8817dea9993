#pragma once

#include <algorithm>
#include <cstdint>

#include "core/index.hpp"

namespace gsyn::cpu {

/// Writes a bit for each value, which is set unless the value is 0. Within with_vectors, it is vectorised.
inline void write_flags(const float* values, Index count, std::uint32_t* words) {
  const auto word_of = [](const float* first, unsigned length) {
    std::uint32_t word = 0;
    for (unsigned i = 0; i < length; ++i) word |= static_cast<std::uint32_t>(first[i] != 0) << i;
    return word;
  };
  for (; count >= 32; count -= 32, values += 32) *words++ = word_of(values, 32);
  if (count > 0) *words = word_of(values, static_cast<unsigned>(count));
}

}  // namespace gsyn::cpu
