#pragma once

// What every form of a step's code is given. Code that is compiled at run time takes this file too.

#include "equations/maths.hpp"

namespace gsyn::cpu {

/// Some neurons. Where they draw random numbers, they are neighbours in one row.
struct Run {
  static constexpr long longest = 256;
  /// The flags of a step's result.
  static constexpr unsigned not_finite = 1;
  static constexpr unsigned breach = 2;

  struct alignas(64) Values {
    float of[longest];  // NOLINT(modernize-avoid-c-arrays)
  };

  /// Writes the four words of `count` neighbouring blocks, of which the site's `neuron` numbers the first. It may write
  /// some spare blocks after them.
  using DrawBlocks = void (*)(const maths::Site& first, int count, unsigned* words);
  static constexpr long spare_blocks = 16;

  const float* const* channels;
  float* const* states;
  const float* coefficients;  ///< `longest` values of each
  float* activity;
  int count;
  maths::Site site;  ///< of the first
  DrawBlocks draw_blocks;
};

/// One draw's word for each neuron of a run. Four neighbours share the work of making them.
class RunWords {
 public:
  GSYN_INLINE RunWords(const Run& run, int draw) : skipped_(static_cast<int>(run.site.neuron & 3)) {
    maths::Site first = run.site;
    first.key = key_of(first, draw);
    first.neuron >>= 2;
    run.draw_blocks(first, (skipped_ + run.count + 3) / 4, words_);
  }

  GSYN_INLINE unsigned operator[](int i) const { return words_[skipped_ + i]; }

 private:
  int skipped_;
  alignas(64) unsigned words_[Run::longest + 4 * Run::spare_blocks];  // NOLINT(modernize-avoid-c-arrays)
};

using StepFunction = unsigned (*)(const Run&);

}  // namespace gsyn::cpu
