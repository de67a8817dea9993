#pragma once

// What the pooling kernels share: how values combine, and their operands.

#include <cmath>

#include "compute/ops/pool.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/quick_maths.cuh"

namespace gsyn::cuda {

// Each rule has an Item, which is what it keeps of one value or of several. `item` makes one, `none` leaves any other
// unchanged, and `merge` takes one that comes later in row order.

template <class Number>
struct SumRule {
  using Item = Number;
  static constexpr bool has_winners = false;
  static constexpr bool sums = true;

  __device__ static Item none() { return 0; }
  __device__ static Item item(const Pool& /*op*/, Number value, Winner /*cell*/) { return value; }
  __device__ static void merge(const Pool& /*op*/, Item& sum, Item later) { sum += later; }
  __device__ static Number value(Item sum) { return sum; }
};

template <class Number>
struct MaxRule {
  using Item = Number;
  static constexpr bool has_winners = false;
  static constexpr bool sums = false;

  __device__ static Item none() { return -INFINITY; }
  __device__ static Item item(const Pool& /*op*/, Number value, Winner /*cell*/) { return value; }
  __device__ static void merge(const Pool& /*op*/, Item& best, Item later) { best = fmax(best, later); }
  __device__ static Number value(Item best) { return best; }
};

/// Also for NaN that propagates.
template <class Number>
struct WinnerRule {
  struct Item {
    Number value;
    Winner cell;
  };
  static constexpr bool has_winners = true;
  static constexpr bool sums = false;

  __device__ static Item none() { return {-INFINITY, -1}; }
  __device__ static Item item(const Pool& op, Number value, Winner cell) {
    return {op.propagates_nan ? value : fmax(value, Number{-INFINITY}), cell};
  }
  __device__ static void merge(const Pool& op, Item& best, const Item& later) {
    const bool beats = !(later.value <= best.value) && best.value == best.value;
    const bool holds = !(later.value < best.value) && (best.value == best.value || later.value != later.value);
    if (op.last_tie_wins ? holds && later.cell >= 0 : beats || best.cell < 0) best = later;
  }
  __device__ static Number value(const Item& best) { return best.value; }
};

/// Calls action(Rule{}) with the rule of the op. A sum is kept in `Sum`.
template <class Number, class Sum, class Action>
void with_rule(const Pool& op, const Binding& io, const Action& action) {
  if (op.mode != Pool::Mode::max) return action(SumRule<Sum>{});
  if (op.propagates_nan || io.outputs.size() > 1) return action(WinnerRule<Number>{});
  action(MaxRule<Number>{});
}

template <class T>
struct PoolOperands {
  Pool op;
  View<const T> in;
  View<T> out;
  View<Winner> winners;
  BlendIn<Wide<T>> blend;

  PoolOperands(const Pool& pool, const Binding& io, Blend how)
      : op(pool), in(io.input<T>(0)), out(io.output<T>(0)), winners(io.optional_output<Winner>(1)), blend(how) {}

  bool can_vectorise() const { return have_vectors(widest<T>, in.layout, out.layout, winners.layout); }

  /// `divisor` is used for sums alone.
  template <class Rule, int Width>
  __device__ void store(const typename Rule::Item (&items)[Width], Wide<T> divisor, T* target, Winner* cells,
                        const LanesOf<T, Width>& old) const {
    LanesOf<T, Width> result;
    const Wide<T> factor = Rule::sums ? reciprocal(divisor) : 1;
#pragma unroll
    for (int l = 0; l < Width; ++l) {
      const auto sum = static_cast<Wide<T>>(Rule::value(items[l]));
      // One step of refinement makes the quotient exact wherever it can be.
      const Wide<T> quotient = sum * factor;
      const Wide<T> refined = fma(fma(-quotient, divisor, sum), factor, quotient);
      result.lane[l] = !Rule::sums ? sum : (refined == refined ? refined : quotient);
    }
    if (!Rule::has_winners || out.buffer != nullptr) result.blend_into(target, old, blend);
    if constexpr (Rule::has_winners) {
      Packed<Winner, Width> found;
#pragma unroll
      for (int l = 0; l < Width; ++l) found.element[l] = items[l].cell;
      if (winners.buffer != nullptr) found.store(cells);
    }
  }
};

template <class T>
struct UnpoolOperands {
  Pool op;
  View<const T> in;
  View<const Winner> winners;
  View<T> out;
  BlendIn<Wide<T>> blend;

  UnpoolOperands(const PoolTranspose& transpose, const Binding& io, Blend how)
      : op(transpose.forward),
        in(io.input<T>(0)),
        winners(transpose.winners_in(io)),
        out(io.output<T>(0)),
        blend(how) {}

  bool can_vectorise() const { return have_vectors(widest<T>, in.layout, out.layout, winners.layout); }
};

// For windows that overlap and have up to three cells on each axis. Each returns whether it took the work.

bool try_small_pool(const Card& card, const Pool& op, const Binding& io, Blend blend);
bool try_small_unpool(const Card& card, const PoolTranspose& op, const Binding& io, Blend blend);

/// Likewise, for windows of many cells.
bool try_large_pool(const Card& card, const Pool& op, const Binding& io, Blend blend);

}  // namespace gsyn::cuda
