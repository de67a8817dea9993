// Pooling and its transpose on the `native` route.

#include <cmath>

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "ops/pool.hpp"

namespace gsyn::cuda {
namespace {

template <int Width>
struct PoolBody {
  Pool op;
  View<const float> in;
  View<float> out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    float* const target = &out[at];
    const auto old = Lanes<Width>::load_for(blend, target);
    const Range z = op.window.z().cells_inside(at.z, in.extent().z);
    const Range y = op.window.y().cells_inside(at.y, in.extent().y);
    const Range x = op.window.x().cells_inside(at.x, in.extent().x);
    const int depth = static_cast<int>(z.size());
    const int height = static_cast<int>(y.size());
    const int width = static_cast<int>(x.size());
    const bool takes_max = op.mode == Pool::Mode::max;

    // Cells are loaded in pairs, to keep more bytes in flight. A missing partner holds the neutral value.
    const auto neutral = Lanes<Width>::all(takes_max ? -INFINITY : 0.0F);
    auto result = neutral;
    const float* plane = &in[{at.n, z.begin, y.begin, x.begin, at.f}];
#pragma unroll 1
    for (int k = 0; k < depth; ++k, plane += in.stride().z) {
      const float* row = plane;
#pragma unroll 1
      for (int j = 0; j < height; ++j, row += in.stride().y) {
        const float* cell = row;
#pragma unroll 1
        for (int i = 0; i < width; i += 2, cell += 2 * in.stride().x) {
          const auto first = Lanes<Width>::load(cell);
          const auto second = i + 1 < width ? Lanes<Width>::load(cell + in.stride().x) : neutral;
#pragma unroll
          for (int l = 0; l < Width; ++l) {
            result.lane[l] = takes_max ? fmaxf(result.lane[l], fmaxf(first.lane[l], second.lane[l]))
                                       : result.lane[l] + (first.lane[l] + second.lane[l]);
          }
        }
      }
    }
    if (op.mode == Pool::Mode::average) {
      const auto cells = static_cast<float>(Index{depth} * height * width);
#pragma unroll
      for (float& sum : result.lane) sum /= cells;
    }
    result.blend_into(target, old, blend);
  }
};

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
  table.add_direct<Pool>(native_route, [stream](const Pool& op, const Binding& io, Blend blend) {
    const View<const float> in = io.input(0);
    const View<float> out = io.output(0);
    for_each_lanes<PoolBody>(stream, out.extent(), have_feature_vectors(in.layout, out.layout), op, in, out, blend);
  });
  table.add_direct<PoolWinners>(native_route, [stream](const PoolWinners& op, const Binding& io, Blend /*blend*/) {
    const View<Winner> out = io.output<Winner>(0);
    for_each(stream, out.extent(), WinnersBody{op, io.input(0), out});
  });
  table.add_direct<PoolTranspose>(native_route, [stream](const PoolTranspose& op, const Binding& io, Blend blend) {
    for_each(stream, io.output(0).extent(), TransposeBody{op, io.input(0), io.input<Winner>(1), io.output(0), blend});
  });
}

}  // namespace gsyn::cuda
