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

  const float* const* channels;
  float* const* states;
  const float* coefficients;  ///< `longest` values of each
  float* activity;
  int count;
  maths::Site site;  ///< of the first
};

/// One draw's word for each neuron of a run. Four neighbours share the work of making them.
class RunWords {
 public:
  GSYN_INLINE RunWords(const Run& run, int draw) : skipped_(static_cast<int>(run.site.neuron & 3)) {
    const maths::Site first = run.site;
    const int blocks = (skipped_ + run.count + 3) / 4;
    for (int b = 0; b < blocks; ++b) {
      const RandomWords block = random_words(key_of(first, draw), first.step, first.sample, (first.neuron >> 2) + b);
      for (int k = 0; k < 4; ++k) words_[4 * b + k] = block[k];
    }
  }

  GSYN_INLINE unsigned operator[](int i) const { return words_[skipped_ + i]; }

 private:
  int skipped_;
  alignas(64) unsigned words_[Run::longest + 4];  // NOLINT(modernize-avoid-c-arrays)
};

using StepFunction = unsigned (*)(const Run&);

}  // namespace gsyn::cpu
