// Pooling and its transpose on the `native` route, for any window.

#include "cudakernels/kernels.hpp"
#include "cudakernels/pool_rules.cuh"

namespace gsyn::cuda {
namespace {

template <class Rule, class T, int Width>
struct PoolBody : PoolOperands<T> {
  using Item = typename Rule::Item;

  __device__ void operator()(const Dims& at) const {
    const Pool& op = this->op;
    const View<const T>& in = this->in;
    T* const target = &at_own_step(this->out)[at];
    const auto old = LanesOf<T, Width>::load_for(this->blend, target);
    const Window& window = op.window;
    const Range z = window.z().taps_inside(at.z, in.extent().z);
    const Range y = window.y().taps_inside(at.y, in.extent().y);
    const Range x = window.x().taps_inside(at.x, in.extent().x);
    const Dims corner{at.n, window.z().cell(at.z, z.begin), window.y().cell(at.y, y.begin),
                      window.x().cell(at.x, x.begin), at.f};
    const int depth = static_cast<int>(z.size());
    const int height = static_cast<int>(y.size());
    const int width = static_cast<int>(x.size());
    const Index step = window.x().dilation * in.stride().x;

    Item items[Width];
#pragma unroll
    for (Item& item : items) item = Rule::none();
    const T* plane = &at_own_step(in)[corner];
#pragma unroll 1
    for (int k = 0; k < depth; ++k, plane += window.z().dilation * in.stride().z) {
      const T* row = plane;
#pragma unroll 1
      for (int j = 0; j < height; ++j, row += window.y().dilation * in.stride().y) {
        const T* cell = row;
        const Winner first = op.number_of(
            {0, corner.z + k * window.z().dilation, corner.y + j * window.y().dilation, corner.x, 0}, in.extent());
        const auto take = [&](int i, const LanesOf<T, Width>& values) {
          const auto number = static_cast<Winner>(first + i * window.x().dilation);
#pragma unroll
          for (int l = 0; l < Width; ++l) Rule::merge(op, items[l], Rule::item(op, values.lane[l], number));
        };
        // Cells are loaded in pairs, to keep more bytes in flight.
#pragma unroll 1
        for (int i = 0; i < width; i += 2, cell += 2 * step) {
          const auto one = LanesOf<T, Width>::load(cell);
          const auto other = LanesOf<T, Width>::load(i + 1 < width ? cell + step : cell);
          take(i, one);
          if (i + 1 < width) take(i + 1, other);
        }
      }
    }
    this->template store<Rule>(items, op.divisor(at, in.extent()), target, &at_own_step(this->winners)[at], old);
  }
};

// The windows of an axis that may have a tap on `cell`. Without dilation they all do.
__device__ Range windows_over(const WindowAxis& axis, Index cell, Index outputs) {
  const Index reach = cell + axis.padding;
  return {reach < axis.width() ? 0 : (reach - axis.width()) / axis.stride + 1, min(reach / axis.stride + 1, outputs)};
}

__device__ bool has_tap(const WindowAxis& axis, Index output, Index cell) {
  return axis.dilation == 1 || (cell - axis.cell(output, 0)) % axis.dilation == 0;
}

// It gathers what each cell receives, so that overlapping windows need no atomics.
template <class T, int Width>
struct UnpoolBody {
  UnpoolOperands<T> io;

  __device__ void operator()(const Dims& at) const {
    const Window& window = io.op.window;
    const Range z = windows_over(window.z(), at.z, io.in.extent().z);
    const Range y = windows_over(window.y(), at.y, io.in.extent().y);
    const Range x = windows_over(window.x(), at.x, io.in.extent().x);
    const Winner own = io.op.number_of(at, io.out.extent());
    auto sums = Lanes<Width, double>::all(0);
    Dims from = at;
    for (from.z = z.begin; from.z < z.end; ++from.z) {
      for (from.y = y.begin; from.y < y.end; ++from.y) {
        for (from.x = x.begin; from.x < x.end; ++from.x) {
          if (!has_tap(window.z(), from.z, at.z) || !has_tap(window.y(), from.y, at.y) ||
              !has_tap(window.x(), from.x, at.x))
            continue;
          const auto values = LanesOf<T, Width>::load(&io.in[from]);
          if (io.op.mode == Pool::Mode::max) {
            const auto winners = Packed<Winner, Width>::load(&io.winners[from]);
#pragma unroll
            for (int l = 0; l < Width; ++l) sums.lane[l] += winners.element[l] == own ? values.lane[l] : 0;
          } else {
            const Wide<T> share = 1 / static_cast<Wide<T>>(io.op.divisor(from, io.out.extent()));
#pragma unroll
            for (int l = 0; l < Width; ++l) sums.lane[l] += values.lane[l] * share;
          }
        }
      }
    }
    LanesOf<T, Width> result;
#pragma unroll
    for (int l = 0; l < Width; ++l) result.lane[l] = static_cast<Wide<T>>(sums.lane[l]);
    result.blend_into(&io.out[at], io.blend);
  }
};

void pool(const Card& card, const Pool& op, const Binding& io, Blend blend) {
  if (try_small_pool(card, op, io, blend) || try_large_pool(card, op, io, blend)) return;
  with_element(io.inputs[0].layout.type, [&]<class T>(T) {
    const PoolOperands<T> operands(op, io, blend);
    // A float32 sum over a whole layer drifts by up to a percent.
    with_rule<Wide<T>, double>(op, io, [&]<class Rule>(Rule) {
      with_width<T>(operands.can_vectorise(), [&]<int Width>(std::integral_constant<int, Width>) {
        for_each<Width>(card.stream, {operands.out.layout, io.steps}, PoolBody<Rule, T, Width>{operands});
      });
    });
  });
}

void unpool(const Card& card, const PoolTranspose& op, const Binding& io, Blend blend) {
  if (try_small_unpool(card, op, io, blend)) return;
  with_element(io.inputs[0].layout.type, [&]<class T>(T) {
    const UnpoolOperands<T> operands(op, io, blend);
    for_each_lanes<UnpoolBody, T>(card.stream, operands.out.layout, operands.can_vectorise(), operands);
  });
}

}  // namespace

void add_pool_kernels(KernelTable& table, const Card& card) {
  table.add_blocked<Pool>(native_route, std::bind_front(pool, card));
  table.add_direct<PoolWinners>(native_route, [card](const PoolWinners& op, const Binding& io, Blend /*blend*/) {
    pool(card, op.pooling, PoolWinners::as_pool(io), Blend::overwrite());
  });
  table.add_direct<PoolTranspose>(native_route, std::bind_front(unpool, card));
}

}  // namespace gsyn::cuda
