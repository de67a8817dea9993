// Deliveries with weights, into memory.

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/few_rows.cuh"
#include "cudakernels/tiles/tile_kernel.cuh"

namespace gsyn::cuda {
namespace {

constexpr Spatial no_pooling{1, 1, 1};

struct BlendSink {
  static constexpr bool steps_are_rows = true;
  static constexpr bool takes_reals = true;
  struct Tally {};

  View<float> out;
  Index group_stride;
  Index slice_stride;
  Blend blend;
  bool wide;

  __device__ void report(const Tally& /*tally*/) const {}

  template <int Strips>
  class Tile {
   public:
    // The old values arrive while the sums are made.
    __device__ Tile(const BlendSink& sink, const Spot& spot, Tally& /*tally*/) : sink_(sink), spot_(spot) {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const Row& row = spot.rows[r];
        rows_[r] = &sink.out[row.at(0)] + row.step * sink.out.layout.frame + spot.slice * sink.slice_stride +
                   spot.group * sink.group_stride + spot.column;
#pragma unroll
        for (int s = 0; s < Strips; ++s)
          old_.of[s][r] =
              Octet::load(rows_[r] + s * strip_columns, sink.blend.beta == 0 ? 0 : spot.count(s, r), sink.wide);
      }
    }

    __device__ void take(int /*step*/, const Sums<Strips>& sums) {
#pragma unroll
      for (int k = 0; k < Strips * 2; ++k) {
        Octet& octet = old_.of[k / 2][k % 2];
#pragma unroll
        for (int i = 0; i < lane_columns; ++i)
          octet.value[i] = sink_.blend.alpha * sums.of[k / 2][k % 2].value[i] + sink_.blend.beta * octet.value[i];
        octet.store(rows_[k % 2] + k / 2 * strip_columns, spot_.count(k / 2, k % 2), sink_.wide);
      }
    }

    __device__ void finish() {}

   private:
    const BlendSink& sink_;
    const Spot& spot_;
    float* rows_[2];
    Sums<Strips> old_;
  };
};

// Adds the slices in their order, and puts each sum in its place.
template <int Width>
struct CollectBody {
  Tiling tiling;
  View<const float> partial_sums;
  Index slice_stride;
  View<float> out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    const float* first = &at_own_step(partial_sums)[tiling.gather.locate(at, out.extent(), tiling.pitch())];
    auto sum = Lanes<Width>::all(0);
#pragma unroll 8
    for (int slice = 0; slice < tiling.slices; ++slice) {
      const auto part = Lanes<Width>::load(first + slice * slice_stride);
#pragma unroll
      for (int l = 0; l < Width; ++l) sum.lane[l] += part.lane[l];
    }
    sum.blend_into(&at_own_step(out)[at], blend);
  }
};

std::optional<Kernel> plan(const Card& card, Method method, const AnyOp& op, const Signature& signature) {
  const std::optional<Gather> gather = Gather::of(op, signature.inputs[0], signature.outputs[0]);
  if (!gather) return std::nullopt;
  const Index rows = signature.steps * gather->row_count();
  const std::optional<Tiling> found = Tiling::of(*gather, signature, method, card, rows, 1);
  if (!found) return std::nullopt;
  const Tiling& tiling = *found;
  Kernel kernel;
  const DeliveryPlan delivery(tiling, signature, card.stream, kernel);
  const TileLauncher<BlendSink> launch(tiling, card);

  if (!tiling.needs_partial_sums() && gather->in_place(signature.outputs[0])) {
    kernel.launch = [=, gather = *gather, blend = signature.blend](const Binding& io) {
      const View<float> out = io.output(0).with(*gather.in_place(io.outputs[0].layout));
      const bool wide = out.layout.has_feature_vectors(vector_width) && gather.rows.f % vector_width == 0;
      launch(delivery.start(io), RowOrder(gather.rows, no_pooling, io.steps), nullptr,
             {out, gather.rows.f, 0, blend, wide});
    };
    return kernel;
  }

  Layout sums = Layout::nhwc(Dims::of(gather->rows.n, gather->rows.space(), tiling.columns()));
  sums.frame = sums.extent.count();
  const Index offset = kernel.reserve_scratch(float_bytes(tiling.slices * signature.steps * sums.frame));
  kernel.launch = [=, stream = card.stream, blend = signature.blend](const Binding& io) {
    const View<float> partial_sums{io.scratch_at(offset), sums};
    const View<float> out = io.output(0);
    const Index slice_stride = io.steps * sums.frame;
    const RowOrder order(tiling.gather.rows, no_pooling, io.steps);
    const Delivery started = delivery.start(io);
    if (tiling.few_rows && started.packed.plain != nullptr)
      deliver_few_rows(stream, started, order, partial_sums.data());
    launch(started, order, nullptr,
           {partial_sums, tiling.pitch(), slice_stride, Blend::overwrite(), tiling.gather.rows.f % vector_width == 0});
    const bool wide = out.layout.has_feature_vectors(vector_width) && tiling.gather.cell_columns() % vector_width == 0;
    for_each_lanes<CollectBody>(stream, {out.extent(), io.steps}, wide, tiling, View<const float>(partial_sums),
                                slice_stride, out, blend);
  };
  return kernel;
}

}  // namespace

void add_tile_kernels(KernelTable& table, const Card& card, const GatherRoute& route) {
  table.add_gathers(route.name, std::bind_front(plan, card, route.method));
}

}  // namespace gsyn::cuda
