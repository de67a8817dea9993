// Pooling and its transpose on the `native` route.

#include <cmath>

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "ops/pool.hpp"

namespace gsyn::cuda {
namespace {

struct Maximum {
  static constexpr float neutral = -INFINITY;
  float best = neutral;

  __device__ void take(float a, float b) { best = fmaxf(best, fmaxf(a, b)); }
  __device__ float result(Index /*divisor*/) const { return best; }
};

// In double, since a float32 sum over a whole layer drifts by up to a percent.
struct Sum {
  static constexpr float neutral = 0;
  double total = 0;

  __device__ void take(float a, float b) { total += a + b; }
  __device__ float result(Index divisor) const { return static_cast<float>(total) / static_cast<float>(divisor); }
};

template <class Reduction, int Width>
struct PoolBody {
  Pool op;
  View<const float> in;
  View<float> out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    float* const target = &at_own_step(out)[at];
    const auto old = Lanes<Width>::load_for(blend, target);
    const Range z = op.window.z().cells_inside(at.z, in.extent().z);
    const Range y = op.window.y().cells_inside(at.y, in.extent().y);
    const Range x = op.window.x().cells_inside(at.x, in.extent().x);
    const int depth = static_cast<int>(z.size());
    const int height = static_cast<int>(y.size());
    const int width = static_cast<int>(x.size());

    Reduction reductions[Width];
    const float* plane = &at_own_step(in)[{at.n, z.begin, y.begin, x.begin, at.f}];
#pragma unroll 1
    for (int k = 0; k < depth; ++k, plane += in.stride().z) {
      const float* row = plane;
#pragma unroll 1
      for (int j = 0; j < height; ++j, row += in.stride().y) {
        const float* cell = row;
        // Cells are loaded in pairs, to keep more bytes in flight.
#pragma unroll 1
        for (int i = 0; i < width; i += 2, cell += 2 * in.stride().x) {
          const auto first = Lanes<Width>::load(cell);
          const auto second =
              i + 1 < width ? Lanes<Width>::load(cell + in.stride().x) : Lanes<Width>::all(Reduction::neutral);
#pragma unroll
          for (int l = 0; l < Width; ++l) reductions[l].take(first.lane[l], second.lane[l]);
        }
      }
    }
    Lanes<Width> result;
#pragma unroll
    for (int l = 0; l < Width; ++l) result.lane[l] = reductions[l].result(op.divisor(at, in.extent()));
    result.blend_into(target, old, blend);
  }
};

template <int Width>
using MaxBody = PoolBody<Maximum, Width>;
template <int Width>
using SumBody = PoolBody<Sum, Width>;

struct WinnersBody {
  PoolWinners op;
  View<const float> in;
  View<Winner> out;

  __device__ void operator()(const Dims& at) const { out[at] = op.at(at, in); }
};

struct TransposeBody {
  PoolTranspose op;
  View<const float> in;
  View<const Winner> winners;
  View<float> out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    blend.store(out[at], op.at<float>(at, out.extent(), in, winners));
  }
};

}  // namespace

void add_pool_kernels(KernelTable& table, cudaStream_t stream) {
  table.add_blocked<Pool>(native_route, [stream](const Pool& op, const Binding& io, Blend blend) {
    const View<const float> in = io.input(0);
    const View<float> out = io.output(0);
    const bool vectorise = have_feature_vectors(in.layout, out.layout);
    if (op.mode == Pool::Mode::max)
      return for_each_lanes<MaxBody>(stream, {out.extent(), io.steps}, vectorise, op, in, out, blend);
    for_each_lanes<SumBody>(stream, {out.extent(), io.steps}, vectorise, op, in, out, blend);
  });
  table.add_direct<PoolWinners>(native_route, [stream](const PoolWinners& op, const Binding& io, Blend /*blend*/) {
    const View<Winner> out = io.output<Winner>(0);
    for_each(stream, out.extent(), WinnersBody{op, io.input(0), out});
  });
  table.add_direct<PoolTranspose>(native_route, [stream](const PoolTranspose& op, const Binding& io, Blend blend) {
    for_each(stream, io.output(0).extent(), TransposeBody{op, io.input(0), op.winners_in(io), io.output(0), blend});
  });
}

}  // namespace gsyn::cuda
