// Pooling and its transpose for windows of up to three cells on each axis.

#include "cudakernels/pool_rules.cuh"
#include "cudakernels/small_windows.cuh"

namespace gsyn::cuda {
namespace {

// What an average divides by, along each axis of a March.
struct Counting {
  bool averages;
  int begin[spatial_axes];
  int end[spatial_axes];

  Counting(const Pool& op, const March& march) : averages(op.mode == Pool::Mode::average) {
    const SmallAxis* axes[] = {&march.along, &march.rows, &march.columns};
    const Index after[] = {op.padding_after[march.deep ? 0 : 1], op.padding_after[march.deep ? 1 : 0],
                           op.padding_after[2]};
    for (int i = 0; i < spatial_axes; ++i) {
      begin[i] = op.counts_padding ? -axes[i]->padding : 0;
      end[i] = axes[i]->cells + (op.counts_padding ? static_cast<int>(std::min<Index>(after[i], small_window)) : 0);
    }
  }

  __device__ int taps(int i, const SmallAxis& axis, int window) const {
    return averages ? axis.overlap(window, begin[i], end[i]) : 1;
  }
  __device__ float share(int i, const SmallAxis& axis, int window) const {
    const int count = taps(i, axis, window);
    return count == 3 ? 1.0F / 3 : (count == 2 ? 0.5F : 1.0F);
  }
};

template <class Rule, class T, int Rows>
struct SmallPoolBody {
  static constexpr int width = widest<T>;
  using Item = typename Rule::Item;
  using Items = Item[width];

  PoolOperands<T> io;
  March march;
  Counting counting;

  // The cells of a plane that lie under a thread's windows.
  struct Patch {
    int offset[Rows][small_window];
    bool inside[Rows][small_window];
    Winner corner;
  };

  __device__ Patch patch_of(int y, int x) const {
    Patch patch;
    const int top = march.rows.start(y);
    const int left = march.columns.start(x);
    patch.corner = io.op.first_cell + top * march.columns.cells + left;
#pragma unroll
    for (int j = 0; j < Rows; ++j) {
#pragma unroll
      for (int i = 0; i < small_window; ++i) {
        patch.inside[j][i] = j < march.rows.kernel && i < march.columns.kernel && march.rows.is_inside(top + j) &&
                             march.columns.is_inside(left + i);
        patch.offset[j][i] =
            (top + j) * static_cast<int>(io.in.stride().y) + (left + i) * static_cast<int>(io.in.stride().x);
      }
    }
    return patch;
  }

  __device__ void reduce(const T* sample, int z, const Patch& patch, Items& items) const {
#pragma unroll
    for (Item& item : items) item = Rule::none();
    if (!march.along.is_inside(z)) return;
    const T* plane = sample + z * static_cast<int>(io.in.stride().z);
    const Winner corner = patch.corner + z * march.rows.cells * march.columns.cells;
    Packed<T, width> cells[Rows][small_window];
#pragma unroll
    for (int k = 0; k < Rows * small_window; ++k) {
      const int j = k / small_window;
      const int i = k % small_window;
      if (patch.inside[j][i]) cells[j][i] = Packed<T, width>::load(plane + patch.offset[j][i]);
    }
#pragma unroll
    for (int k = 0; k < Rows * small_window; ++k) {
      const int j = k / small_window;
      const int i = k % small_window;
      if (!patch.inside[j][i]) continue;
#pragma unroll
      for (int l = 0; l < width; ++l)
        Rule::merge(io.op, items[l], Rule::item(io.op, cells[j][i].element[l], corner + j * march.columns.cells + i));
    }
  }

  __device__ void operator()(Dims at) const {
    const SmallAxis& along = march.along;
    const int y = static_cast<int>(at.y);
    const int x = static_cast<int>(at.x);
    const int first = static_cast<int>(at.z) * march.run;
    const int end = min(first + march.run, along.windows);
    const Patch patch = patch_of(y, x);
    const int plane_taps = counting.taps(1, march.rows, y) * counting.taps(2, march.columns, x);
    const T* sample = &at_own_step(io.in)[{at.n, 0, 0, 0, at.f}];
    at.z = first;
    T* target = &at_own_step(io.out)[at];
    Winner* winners = &at_own_step(io.winners)[at];

    // What is known of the windows that end on this plane and on the next.
    Items pending[2];
#pragma unroll
    for (int k = 0; k < 2 * width; ++k) pending[k / width][k % width] = Rule::none();
    int window = first;
#pragma unroll 1
    for (int z = along.start(first); window < end; ++z) {
      const bool ends = z == along.start(window) + along.kernel - 1;
      const auto old = LanesOf<T, width>::load_for(ends ? io.blend : BlendIn<float>{}, target);
      Items latest;
      reduce(sample, z, patch, latest);
#pragma unroll
      for (int l = 0; l < width; ++l) {
        Rule::merge(io.op, pending[0][l], latest[l]);
        Rule::merge(io.op, pending[1][l], latest[l]);
      }
      if (ends) {
        const auto divisor = static_cast<float>(plane_taps * counting.taps(0, along, window));
        io.template store<Rule>(pending[0], divisor, target, winners, old);
        ++window;
        target += io.out.stride().z;
        winners += io.winners.stride().z;
      }
#pragma unroll
      for (int l = 0; l < width; ++l) {
        pending[0][l] = along.kernel == 3 ? pending[1][l] : (along.kernel == 2 ? latest[l] : Rule::none());
        pending[1][l] = latest[l];
      }
    }
  }
};

// `Reach` is the most windows of one axis that cover a cell.
template <bool ToWinners, class T, int Rows, int Reach>
struct SmallUnpoolBody {
  static constexpr int width = widest<T>;
  using Values = LanesOf<T, width>;

  UnpoolOperands<T> io;
  March march;
  Counting counting;

  // The windows of a plane that cover a thread's cells.
  struct Patch {
    bool covers[Rows][Reach];
    float share[Rows][Reach];
    const T* values;
    const Winner* winners;
  };

  __device__ Patch patch_of(const Dims& at) const {
    Patch patch;
    const SmallAxis::Latest y = march.rows.latest(static_cast<int>(at.y));
    const SmallAxis::Latest x = march.columns.latest(static_cast<int>(at.x));
    patch.values = &io.in[{at.n, 0, y.window, x.window, at.f}];
    patch.winners = &io.winners[{at.n, 0, y.window, x.window, at.f}];
#pragma unroll
    for (int k = 0; k < Rows * Reach; ++k) {
      const int j = k / Reach;
      const int i = k % Reach;
      patch.covers[j][i] = march.rows.covers(y, j) && march.columns.covers(x, i);
      patch.share[j][i] = counting.share(1, march.rows, y.window - j) * counting.share(2, march.columns, x.window - i);
    }
    return patch;
  }

  template <class Element>
  __device__ static Packed<Element, width> load(const Element* latest, const Dims& stride, int z, int j, int i) {
    return Packed<Element, width>::load(
        latest + (z * static_cast<int>(stride.z) - j * static_cast<int>(stride.y) - i * static_cast<int>(stride.x)));
  }

  // Adds one plane of windows to the planes that it covers. `own` is the number of the thread's cell in the first.
  __device__ void spread(const Patch& patch, int window, Winner own, Values (&pending)[small_window]) const {
    Packed<T, width> values[Rows][Reach];
    Packed<Winner, width> winners[Rows][Reach];
#pragma unroll
    for (int k = 0; k < Rows * Reach; ++k) {
      const int j = k / Reach;
      const int i = k % Reach;
      if (!patch.covers[j][i]) continue;
      values[j][i] = load(patch.values, io.in.stride(), window, j, i);
      if (ToWinners) winners[j][i] = load(patch.winners, io.winners.stride(), window, j, i);
    }
    const int plane_cells = march.rows.cells * march.columns.cells;
    Values sums = Values::all(0);
#pragma unroll
    for (int k = 0; k < Rows * Reach; ++k) {
      const int j = k / Reach;
      const int i = k % Reach;
      if (!patch.covers[j][i]) continue;
#pragma unroll
      for (int l = 0; l < width; ++l) {
        const float value = values[j][i].element[l];
        sums.lane[l] += value * patch.share[j][i];
#pragma unroll
        for (int z = 0; ToWinners && z < small_window; ++z) {
          if (winners[j][i].element[l] == own + z * plane_cells) pending[z].lane[l] += value;
        }
      }
    }
    const float share = counting.share(0, march.along, window);
#pragma unroll
    for (int k = 0; !ToWinners && k < small_window * width; ++k) {
      if (k / width < march.along.kernel) pending[k / width].lane[k % width] += sums.lane[k % width] * share;
    }
  }

  __device__ void operator()(Dims at) const {
    const SmallAxis& along = march.along;
    const int first = static_cast<int>(at.z) * march.run;
    const int end = min(first + march.run, along.cells);
    const Patch patch = patch_of(at);
    const Winner own = io.op.first_cell + static_cast<int>(at.y) * march.columns.cells + static_cast<int>(at.x);
    at.z = first;
    T* target = &io.out[at];

    const SmallAxis::Latest latest = along.latest(first);
    int window = latest.window;
#pragma unroll
    for (int back = 1; back < small_window; ++back) {
      if (along.covers(latest, back)) window = latest.window - back;
    }
    Values pending[small_window] = {};
#pragma unroll 1
    for (int z = along.start(window); z < end; ++z) {
      const auto old = Values::load_for(z >= first ? io.blend : BlendIn<float>{}, target);
      if (z == along.start(window) && window < along.windows)
        spread(patch, window++, own + z * march.rows.cells * march.columns.cells, pending);
      if (z >= first) {
        pending[0].blend_into(target, old, io.blend);
        target += io.out.stride().z;
      }
      pending[0] = pending[1];
      pending[1] = pending[2];
      pending[2] = Values::all(0);
    }
  }
};

template <bool ToWinners, class T>
void launch_unpool(cudaStream_t stream, const Dims& threads, const UnpoolOperands<T>& io, const March& march) {
  const auto launch = [&]<class Body>(Body body) { for_each<widest<T>>(stream, threads, body); };
  const auto reach = [](const SmallAxis& axis) { return ceil_div(axis.kernel, axis.stride); };
  const Counting counting(io.op, march);
  if (reach(march.rows) == 1) return launch(SmallUnpoolBody<ToWinners, T, 1, 3>{io, march, counting});
  if (std::max(reach(march.rows), reach(march.columns)) == 2)
    return launch(SmallUnpoolBody<ToWinners, T, 2, 2>{io, march, counting});
  launch(SmallUnpoolBody<ToWinners, T, 3, 3>{io, march, counting});
}

}  // namespace

bool try_small_pool(cudaStream_t stream, int multiprocessors, const Pool& op, const Binding& io, Blend blend) {
  // Where no cell is shared, the general kernel reads each once, and has less to work out.
  if (std::ranges::all_of(op.window.axes, [](const WindowAxis& axis) { return axis.kernel <= axis.stride; }))
    return false;
  std::optional<March> march = March::of(op.window, io.inputs[0].layout, io.outputs[0].layout);
  return march && with_small_window_type(io.inputs[0].layout.type, [&]<class T>(T) {
           PoolOperands<T> operands(op, io, blend);
           if (!operands.can_vectorise()) return false;
           operands.in = march->turned(operands.in);
           operands.out = march->turned(operands.out);
           operands.winners = march->turned(operands.winners);
           const Domain threads(march->share_out(operands.out.extent(), widest<T>, io.steps, multiprocessors),
                                io.steps);
           const Counting counting(op, *march);
           with_rule<float, float>(op, io, [&]<class Rule>(Rule) {
             if (march->rows.kernel == 1)
               return for_each<widest<T>>(stream, threads, SmallPoolBody<Rule, T, 1>{operands, *march, counting});
             for_each<widest<T>>(stream, threads, SmallPoolBody<Rule, T, small_window>{operands, *march, counting});
           });
           return true;
         });
}

bool try_small_unpool(cudaStream_t stream, int multiprocessors, const PoolTranspose& op, const Binding& io,
                      Blend blend) {
  std::optional<March> march = March::of(op.forward.window, io.outputs[0].layout, io.inputs[0].layout);
  return march && with_small_window_type(io.inputs[0].layout.type, [&]<class T>(T) {
           UnpoolOperands<T> operands(op, io, blend);
           if (!operands.can_vectorise() || !March::fits(operands.winners.layout)) return false;
           operands.in = march->turned(operands.in);
           operands.out = march->turned(operands.out);
           operands.winners = march->turned(operands.winners);
           const Dims threads = march->share_out(operands.out.extent(), widest<T>, 1, multiprocessors);
           if (op.forward.mode == Pool::Mode::max) {
             launch_unpool<true>(stream, threads, operands, *march);
           } else {
             launch_unpool<false>(stream, threads, operands, *march);
           }
           return true;
         });
}

}  // namespace gsyn::cuda
