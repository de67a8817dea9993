// Pooling for overlapping windows of up to three cells on each axis.

#include "cudakernels/pool_rules.cuh"
#include "cudakernels/small_counts.cuh"

namespace gsyn::cuda {
namespace {

// Right for windows that hold no NaN and some number above minus infinity. It gives the others NaN or minus infinity,
// and they are done again. `merge` keeps the first of a tie.
struct QuickWinnerRule : WinnerRule<float> {
  __device__ static Item item(const Pool& /*op*/, float value, Winner cell) { return {value, cell}; }
  __device__ static void merge(const Pool& /*op*/, Item& best, const Item& later) {
    take(best, later, later.value > best.value);
  }
  __device__ static void take(Item& best, const Item& later, bool wins) {
    if (wins) best.cell = later.cell;
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(best.value) : "f"(later.value));
  }
};

// With `Skips`, the march has a stride above 1. Then enough loads are in flight without asking ahead.
template <class Rule, class T, int Rows, bool Skips>
struct SmallPoolBody {
  static constexpr int width = widest<T>;
  static constexpr int resident_blocks =
      (Rule::has_winners && (!Skips || Rows > 1 || width > 4) ? 3 : 4) + (Rows == 1 ? 1 : 0) - (width > 4 ? 1 : 0);
  using Item = typename Rule::Item;
  using Items = Item[width];

  PoolOperands<T> io;
  March march;
  Counting counting{io.op, march};
  Planes<const T> in{io.in, march};
  Planes<T> out{io.out, march};
  Planes<Winner> winners{io.winners, march};

  // The cells under a thread's windows along one axis of a plane, counted from `first`. A sum skips a missing one. For
  // a maximum it repeats its neighbour, and they run backwards where the last of a tie wins.
  template <int Count>
  struct Taps {
    int first;
    int cell[Count];

    __device__ Taps(const SmallAxis& axis, int window, bool backwards) : first(Rule::sums ? axis.start(window) : 0) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const int tap = Rule::has_winners && backwards ? axis.kernel - 1 - min(i, axis.kernel - 1) : i;
        cell[i] = Rule::sums ? i : axis.nearest(window, tap);
      }
    }
  };

  // A bit for each tap of a plane that lies on a cell. It is hidden from the compiler, as in kept().
  __device__ unsigned taps_on_cells(const Marcher& own) const {
    unsigned bits = 0;
#pragma unroll
    for (int k = 0; k < Rows * small_window; ++k)
      bits |= march.rows.has(own.y, k / small_window) && march.columns.has(own.x, k % small_window) ? 1U << k : 0;
    asm("" : "+r"(bits));
    return bits;
  }

  __device__ void reduce(const T* origin, int z, const Taps<Rows>& rows, const Taps<small_window>& columns,
                         unsigned on_cells, Items& items) const {
#pragma unroll
    for (int j = 0; j < Rows; ++j) {
      const T* row = kept(origin + (z * in.z + rows.cell[j] * in.y));
#pragma unroll
      for (int i = 0; i < small_window; ++i) {
        Packed<T, width> cell{};
        if (!Rule::sums || (on_cells >> (j * small_window + i) & 1U) != 0)
          cell = Packed<T, width>::load(row + columns.cell[i] * in.x);
        const Winner number =
            io.op.first_cell + (z * march.rows.cells + rows.cell[j]) * march.columns.cells + columns.cell[i];
#pragma unroll
        for (int l = 0; l < width; ++l) {
          const Item item = Rule::item(io.op, cell.element[l], number);
          if (i + j == 0) items[l] = item;
          if (i + j > 0) Rule::merge(io.op, items[l], item);
        }
      }
    }
  }

  __device__ static void clear(Items& items) {
#pragma unroll
    for (Item& item : items) item = Rule::none();
  }
  __device__ static void copy(const Items& from, Items& to) {
#pragma unroll
    for (int l = 0; l < width; ++l) to[l] = from[l];
  }
  __device__ void merge_plane(Items& items, const Items& later) const {
#pragma unroll
    for (int l = 0; l < width; ++l) {
      if constexpr (Rule::has_winners) {
        const bool ties = io.op.last_tie_wins && later[l].value == items[l].value;
        Rule::take(items[l], later[l], later[l].value > items[l].value || ties);
      } else {
        Rule::merge(io.op, items[l], later[l]);
      }
    }
  }

  __device__ WinnerRule<float>::Item find_again(const T* origin, int window, int y, int x) const {
    auto best = WinnerRule<float>::none();
#pragma unroll 1
    for (int k = 0; k < small_window * small_window * small_window; ++k) {
      const int plane = march.along.nearest(window, k / 9);
      const int row = march.rows.nearest(y, k / 3 % 3);
      const int column = march.columns.nearest(x, k % 3);
      const Winner number = io.op.first_cell + (plane * march.rows.cells + row) * march.columns.cells + column;
      WinnerRule<float>::merge(
          io.op, best, WinnerRule<float>::item(io.op, origin[plane * in.z + row * in.y + column * in.x], number));
    }
    return best;
  }

  __device__ void operator()(const Marcher& own) const {
    if (!own.exists) return;
    const SmallAxis& along = march.along;
    const Taps<Rows> rows(march.rows, own.y, io.op.last_tie_wins);
    const Taps<small_window> columns(march.columns, own.x, io.op.last_tie_wins);
    const int plane_taps = counting.taps(1, march.rows, own.y) * counting.taps(2, march.columns, own.x);
    const unsigned on_cells = taps_on_cells(own);
    const int corner = rows.first * in.y + columns.first * in.x;
    const T* origin = kept(in.origin(own) + corner);
    T* target = out.start(own);
    Winner* cells = winners.start(own);
    const int first = max(along.start(own.first), 0);
    const int end = min(along.start(own.end - 1) + along.kernel, along.cells);
    const int middle = march.rows.nearest(own.y, 1) * in.y + march.columns.nearest(own.x, 1) * in.x - corner;
    const auto ask_for = [&](int z) {
      if (z < end) prefetch(origin + (z * in.z + middle));
    };
#pragma unroll 1
    for (int z = first + 1; !Skips && z < first + lead; ++z) ask_for(z);

    Items sofar;
    Items previous;
    clear(sofar);
    clear(previous);
    const int shared_planes = along.kernel - along.stride;
    int z = first;
#pragma unroll 1
    for (int window = own.first; window < own.end; ++window, target += out.z, cells += winners.z) {
      // A deep window has no registers to spare for loading this early.
      auto old = LanesOf<T, width>::load_for(Rows == 1 ? io.blend : BlendIn<float>{}, target);
      Items latest;
      const int past = along.start(window) + along.kernel;
      z = max(z, along.start(window));
#pragma unroll 1
      while (true) {
        if (!Skips) ask_for(z + lead);
        z < end ? reduce(origin, z, rows, columns, on_cells, latest) : clear(latest);
        merge_plane(sofar, latest);
        if (++z == past) break;
        copy(latest, previous);
      }
      if constexpr (Rule::has_winners) {
#pragma unroll
        for (int l = 0; l < width; ++l) {
          if (!(sofar[l].value > -INFINITY)) sofar[l] = find_again(origin + l, window, own.y, own.x);
        }
      }
      if (Rows > 1) old = LanesOf<T, width>::load_for(io.blend, target);
      io.template store<Rule>(sofar, static_cast<float>(plane_taps * counting.taps(0, along, window)), target, cells,
                              old);
      if (!Skips && shared_planes == 2) {
        copy(previous, sofar);
        merge_plane(sofar, latest);
      } else {
        shared_planes == 1 ? copy(latest, sofar) : clear(sofar);
      }
      copy(latest, previous);
    }
  }
};

template <class Rule, int Rows, class T>
void start(const Card& card, Index steps, const PoolOperands<T>& io, const March& march) {
  const auto with = [&]<class Body>(const Body& body, Index deep_run, Index longest_run) {
    const Marchers::Wish wish{Body::resident_blocks, march.deep ? deep_run : 4, longest_run};
    march_with(card.stream, {march, io.out.extent(), Body::width, steps, card.multiprocessors, wish}, body);
  };
  if (march.along.stride > 1) return with(SmallPoolBody<Rule, T, Rows, true>{io, march}, 1, 2);
  with(SmallPoolBody<Rule, T, Rows, false>{io, march}, 8, 16);
}

}  // namespace

bool try_small_pool(const Card& card, const Pool& op, const Binding& io, Blend blend) {
  // Where no cell is shared, the general kernel reads each once, and has less to work out.
  if (std::ranges::all_of(op.window.axes, [](const WindowAxis& axis) { return axis.kernel <= axis.stride; }))
    return false;
  const std::optional<March> march = March::of(op.window, io.inputs[0].layout, io.outputs[0].layout);
  return march && with_float_sums(io.inputs[0].layout.type, [&]<class T>(T) {
           const PoolOperands<T> operands(op, io, blend);
           if (!operands.can_vectorise() || !March::fits(operands.winners.layout)) return false;
           with_rule<float, float>(op, io, [&]<class Exact>(Exact) {
             using Rule = std::conditional_t<Exact::has_winners, QuickWinnerRule, Exact>;
             (march->rows.kernel == 1 ? start<Rule, 1, T> : start<Rule, small_window, T>)(card, io.steps, operands,
                                                                                          *march);
           });
           return true;
         });
}

}  // namespace gsyn::cuda
