// The transpose of pooling for windows of up to three cells on each axis.

#include "cudakernels/pool_rules.cuh"
#include "cudakernels/small_counts.cuh"

namespace gsyn::cuda {
namespace {

// `Rows` and `Reach` are the most windows that cover a cell, along the rows and the columns.
template <bool ToWinners, class T, int Rows, int Reach>
struct SmallUnpoolBody {
  static constexpr int width = widest<T>;
  static constexpr int resident_blocks = (Rows == 3 ? 3 : 5) - (ToWinners ? 1 : 0) - (width > 4 ? 1 : 0);
  using Values = LanesOf<T, width>;

  UnpoolOperands<T> io;
  March march;
  Counting counting{io.op, march};
  Planes<const T> in{io.in, march};
  Planes<const Winner> winners{io.winners, march};
  Planes<T> out{io.out, march};

  // The windows that cover a thread's cells along one axis of a plane, from the latest backwards.
  template <int Count>
  struct Partition {
    int latest;
    float share[Count];  // 0 where there is no such window

    __device__ Partition(const Counting& counts, int which, const SmallAxis& axis, int cell) {
      const SmallAxis::Latest found = axis.latest(cell);
      latest = found.window;
#pragma unroll
      for (int i = 0; i < Count; ++i)
        share[i] = !axis.covers(found, i) ? 0 : (ToWinners ? 1 : counts.share(which, axis, latest - i));
    }
  };

  // Adds one plane of windows to the planes that it covers. `own` is the number of the thread's cell in the first.
  __device__ void spread(const T* latest, const Winner* its_winners, const Partition<Rows>& rows,
                         const Partition<Reach>& columns, float share, Winner own,
                         Values (&pending)[small_window]) const {
    const int plane_cells = march.rows.cells * march.columns.cells;
    Packed<T, width> values[Rows * Reach] = {};
    Packed<Winner, width> cells[Rows * Reach] = {};
#pragma unroll
    for (int k = 0; k < Rows * Reach; ++k) {
      const int j = k / Reach;
      const int i = k % Reach;
      if (rows.share[j] == 0 || columns.share[i] == 0) continue;
      values[k] = Packed<T, width>::load(latest + (-j * in.y - i * in.x));
      if (ToWinners) cells[k] = Packed<Winner, width>::load(its_winners + (-j * winners.y - i * winners.x));
    }
    Values sums = Values::all(0);
#pragma unroll
    for (int k = 0; k < Rows * Reach * width; ++k) {
      const int window = k / width;
      const int l = k % width;
      const float value = values[window].element[l];
      sums.lane[l] += value * (rows.share[window / Reach] * columns.share[window % Reach]);
#pragma unroll
      for (int z = 0; ToWinners && z < small_window; ++z) {
        if (cells[window].element[l] == own + z * plane_cells) pending[z].lane[l] += value;
      }
    }
#pragma unroll
    for (int k = 0; !ToWinners && k < small_window * width; ++k) {
      if (k / width < march.along.kernel) pending[k / width].lane[k % width] += sums.lane[k % width] * share;
    }
  }

  __device__ void operator()(const Marcher& own) const {
    if (!own.exists) return;
    const SmallAxis& along = march.along;
    const Partition<Rows> rows(counting, 1, march.rows, own.y);
    const Partition<Reach> columns(counting, 2, march.columns, own.x);
    const T* values = kept(in.origin(own) + (rows.latest * in.y + columns.latest * in.x));
    const Winner* cells = kept(winners.origin(own) + (rows.latest * winners.y + columns.latest * winners.x));
    const Winner number = io.op.first_cell + own.y * march.columns.cells + own.x;
    T* target = out.start(own);

    const SmallAxis::Latest latest = along.latest(own.first);
    int window = latest.window;
#pragma unroll
    for (int back = 1; back < small_window; ++back) {
      if (along.covers(latest, back)) window = latest.window - back;
    }
    const int end = min(along.latest(own.end - 1).window + 1, along.windows);
    const auto ask_for = [&](int z) {
      if (z >= end || rows.share[0] == 0 || columns.share[0] == 0) return;
      prefetch(values + z * in.z);
      if (ToWinners) prefetch(cells + z * winners.z);
    };
#pragma unroll 1
    for (int z = window + 1; z < window + lead; ++z) ask_for(z);

    Values pending[small_window] = {};
#pragma unroll 1
    for (int z = along.start(window); z < own.end; ++z) {
      const auto old = io.blend.beta != 0 && z >= own.first ? Values::load(target) : Values::all(0);
      if (z == along.start(window) && window < end) {
        ask_for(window + lead);
        spread(kept(values + window * in.z), kept(cells + window * winners.z), rows, columns,
               counting.share(0, along, window), number + z * march.rows.cells * march.columns.cells, pending);
        ++window;
      }
      if (z >= own.first) {
        pending[0].blend_into(target, old, io.blend);
        target += out.z;
      }
      pending[0] = pending[1];
      pending[1] = pending[2];
      pending[2] = Values::all(0);
    }
  }
};

template <bool ToWinners, class T>
void launch_unpool(const Card& card, const UnpoolOperands<T>& io, const March& march) {
  const auto start = [&]<class Body>(const Body& body) {
    const Marchers::Wish wish{Body::resident_blocks, march.deep ? 8 : 5,
                              march.deep ? (march.along.stride > 1 ? 8 : 16) : 5};
    march_with(card.stream, {march, io.out.extent(), Body::width, 1, card.multiprocessors, wish}, body);
  };
  const auto reach = [](const SmallAxis& axis) { return ceil_div(axis.kernel, axis.stride); };
  const Index most = std::max(reach(march.rows), reach(march.columns));
  if (reach(march.rows) == 1 && most == 3) return start(SmallUnpoolBody<ToWinners, T, 1, 3>{io, march});
  if (reach(march.rows) == 1) return start(SmallUnpoolBody<ToWinners, T, 1, 2>{io, march});
  if (most == 2) return start(SmallUnpoolBody<ToWinners, T, 2, 2>{io, march});
  start(SmallUnpoolBody<ToWinners, T, 3, 3>{io, march});
}

}  // namespace

bool try_small_unpool(const Card& card, const PoolTranspose& op, const Binding& io, Blend blend) {
  const std::optional<March> march = March::of(op.forward.window, io.outputs[0].layout, io.inputs[0].layout);
  return march && with_float_sums(io.inputs[0].layout.type, [&]<class T>(T) {
           const UnpoolOperands<T> operands(op, io, blend);
           if (!operands.can_vectorise() || !March::fits(operands.winners.layout)) return false;
           (op.forward.mode == Pool::Mode::max ? launch_unpool<true, T> : launch_unpool<false, T>)(card, operands,
                                                                                                   *march);
           return true;
         });
}

}  // namespace gsyn::cuda
