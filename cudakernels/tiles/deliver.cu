// Deliveries with weights, into memory.

#include "cudakernels/conv_product.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/library_choice.hpp"
#include "cudakernels/thin/products.hpp"
#include "cudakernels/tiles/delivery_plan.cuh"
#include "cudakernels/tiles/row_events.cuh"

namespace gsyn::cuda {
namespace {

constexpr Spatial no_pooling{1, 1, 1};
constexpr Index collecting_blocks = 8;  // for each multiprocessor

struct BlendEpilogue : SumTarget {
  static constexpr bool steps_are_rows = true;
  static constexpr int segments = 0;
  GSYN_HOST_DEVICE static constexpr int warpgroups(bool real, int strips) {
    return !real && strips == 1 ? most_warpgroups : most_warpgroups - 1;
  }
  struct Tally {};

  __device__ void report(const Tally& /*tally*/) const {}
  __device__ static const LaneCoords& outputs_of(const LaneCoords& coords) { return coords; }

  template <int Strips>
  class Tile {
   public:
    // The old values arrive while the sums are made.
    __device__ Tile(const BlendEpilogue& epilogue, const LaneCoords& coords, Tally& /*tally*/, int /*first_step*/)
        : epilogue_(epilogue), coords_(coords) {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        rows_[r] = epilogue.first_column(coords.rows[r], coords.slice, coords.group) + coords.column;
#pragma unroll
        for (int s = 0; s < Strips; ++s)
          old_.of[s][r] = Fragment::load(rows_[r] + s * strip_columns,
                                         epilogue.blend.beta == 0 ? 0 : coords.count(s, r), epilogue.wide);
      }
    }

    __device__ int restart(int step) const { return step + 1; }
    __device__ void prefetch(int /*step*/) const {}

    __device__ void take(int /*step*/, const Sums<Strips>& sums) {
#pragma unroll
      for (int k = 0; k < Strips * 2; ++k) {
        Fragment& fragment = old_.of[k / 2][k % 2];
#pragma unroll
        for (int i = 0; i < lane_columns; ++i)
          fragment.value[i] =
              epilogue_.blend.alpha * sums.of[k / 2][k % 2].value[i] + epilogue_.blend.beta * fragment.value[i];
        fragment.store(rows_[k % 2] + k / 2 * strip_columns, coords_.count(k / 2, k % 2), epilogue_.wide);
      }
    }

    __device__ void finish(int /*end*/) {}

   private:
    const BlendEpilogue& epilogue_;
    const LaneCoords& coords_;
    float* rows_[2];
    Sums<Strips> old_;
  };
};

using TileKernel = void (*)(Delivery, RowOrder, Passes, const float*, BlendEpilogue);

template <int Strips>
TileKernel tile_kernel_of(Form form) {
  if (form == Form::reals) return tile_kernel<Form::reals, Strips, BlendEpilogue>;
  if (form == Form::bits) return tile_kernel<Form::bits, Strips, BlendEpilogue>;
  // One kernel serves all counts, to keep the build short.
  return of_counts(form) ? tile_kernel<Form::streamed_counts, Strips, BlendEpilogue>
                         : tile_kernel<Form::streamed_bits, Strips, BlendEpilogue>;
}

// Adds the slices in their order, and puts each sum in its place. Where events went row by row, they made
// `event_slices`, which may be none.
template <int Width>
__global__ void __launch_bounds__(block_threads)
    collect_kernel(const __grid_constant__ Delivery delivery, const __grid_constant__ SumTarget partial,
                   const __grid_constant__ Positions groups, int event_slices, View<float> out, BlendIn<float> blend) {
  const Tiling& tiling = delivery.tiling;
  const int slices =
      tiling.events_by_row && *delivery.use_events ? event_slices : (tiling.has_product ? 0 : tiling.slices);
  if (slices == 0) return;
  for (Index i = Index{blockIdx.x} * block_threads + threadIdx.x; i < groups.count();
       i += Index{gridDim.x} * block_threads) {
    Dims at = groups[i];
    at.f *= Width;
    const float* first = &at_own_step(partial.out)[tiling.gemm.locate(at, out.extent(), tiling.pitch())];
    auto sum = Lanes<Width>::all(0);
#pragma unroll 8
    for (int slice = 0; slice < slices; ++slice) {
      const auto part = Lanes<Width>::load(first + slice * partial.slice_stride);
#pragma unroll
      for (int l = 0; l < Width; ++l) sum.lane[l] += part.lane[l];
    }
    sum.blend_into(&at_own_step(out)[at], blend);
  }
}

// Each method writes to the output if it can, and to partial sums otherwise.
class DeliveryLaunch {
 public:
  DeliveryLaunch(const Card& card, const Tiling& tiling, ConvProduct product, const Signature& signature,
                 Kernel& kernel)
      : card_(card),
        tiling_(tiling),
        plan_(tiling, signature, card.stream, kernel),
        tiles_(tiling.strips == 1 ? tile_kernel_of<1>(form_of(tiling)) : tile_kernel_of<2>(form_of(tiling))),
        product_(std::move(product)),
        blend_(signature.blend),
        sums_(Layout::nhwc(Dims::of(tiling.gemm.rows.n, tiling.gemm.rows.space(), tiling.columns()))) {
    // Planning needs no device, so that plans can be made anywhere.
    kernel.pack = [own = tiles_, bytes = weight_bytes(card), pack = kernel.pack](const Binding& io) {
      GSYN_CHECK(cudaFuncSetAttribute(own, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
      pack(io);
    };
    const bool in_place = tiling.gemm.in_place(signature.outputs[0]).has_value();
    runs_tiles_ = !tiling.has_product && (!tiling.events_by_row || tiling.method != Method::events);
    if (runs_tiles_ && (tiling.slices > 1 || !in_place)) tile_slices_ = tiling.slices;
    if (tiling.events_by_row && !in_place) event_slices_ = 1;
    if (tiling.events_by_row && tiling.few_rows) event_slices_ = tiling.slices;
    if (runs_tiles_ && event_slices_ > 0) tile_slices_ = tiling.slices;
    sums_.frame = sums_.extent.count();
    sums_offset_ =
        kernel.reserve_scratch(float_bytes(std::max(tile_slices_, event_slices_) * signature.steps * sums_.frame));
  }

  void operator()(const Binding& io) const {
    const RowOrder order(tiling_.gemm.rows, no_pooling, io.steps);
    const Delivery delivery = plan_.start(io);
    if (tiling_.events_by_row)
      deliver_row_events(card_, delivery, order, std::max(event_slices_, 1), target(io, event_slices_));
    if (runs_tiles_) {
      launch(card_.stream, tile_grid(tiling_, card_, BlendEpilogue::warpgroups(tiling_.real, tiling_.strips)), tiles_,
             delivery, order, Passes(order, 1, 1), nullptr, BlendEpilogue{target(io, tile_slices_)});
    }
    if (tiling_.has_product) product_(io, delivery.use_events);
    if (tile_slices_ + event_slices_ == 0) return;
    const View<float> out = io.output(0);
    const bool wide = out.layout.has_feature_vectors(vector_width) && tiling_.gemm.cell_columns() % vector_width == 0;
    const Dims& extent = out.extent();
    const Positions groups(Dims::of(extent.n, extent.space(), wide ? extent.f / vector_width : extent.f));
    // Few blocks, so that it costs little when it has nothing to do.
    const Index blocks = std::min(ceil_div(groups.count(), block_threads),
                                  ceil_div(card_.multiprocessors * collecting_blocks, io.steps));
    const auto kernel = wide ? collect_kernel<vector_width> : collect_kernel<1>;
    kernel<<<dim3(grid_blocks(blocks), static_cast<unsigned>(io.steps)), block_threads, 0, card_.stream>>>(
        delivery, target(io, 1), groups, event_slices_, out, blend_);
    GSYN_CHECK(cudaGetLastError());
  }

 private:
  SumTarget target(const Binding& io, int slices) const {
    const Index columns = tiling_.gemm.rows.f;
    const bool wide = columns % vector_width == 0;
    if (slices > 0)
      return {{io.scratch_at(sums_offset_), sums_}, tiling_.pitch(), io.steps * sums_.frame, Blend::overwrite(), wide};
    const View<float> out = io.output(0).with(tiling_.gemm.in_place(io.outputs[0].layout).value());
    return {out, columns, 0, blend_, wide && out.layout.has_feature_vectors(vector_width)};
  }

  Card card_;
  Tiling tiling_;
  DeliveryPlan plan_;
  TileKernel tiles_;
  ConvProduct product_;
  Blend blend_;
  Layout sums_;
  Index sums_offset_;
  bool runs_tiles_;
  int tile_slices_ = 0;  // of partial sums; 0 for none
  int event_slices_ = 0;
};

std::optional<Kernel> plan(const Card& card, Method method, const AnyOp& op, const Signature& signature) {
  const std::optional<ImplicitGemm> gemm =
      ImplicitGemm::of(op, signature.inputs[0], signature.outputs[0], signature.storage);
  if (gemm && method != Method::events) {
    if (std::optional<Kernel> thin = plan_thin_conv(card, op, *gemm, signature)) return thin;
    if (std::optional<Kernel> thin = plan_thin_spikes(card, *gemm, signature)) return thin;
  }
  Kernel kernel;
  const ConvProduct dense = method == Method::events ? nullptr : plan_dense_product(card, op, signature, kernel);
  const ConvProduct product = dense ? dense : plan_conv_product(card, op, signature);
  if (product && method == Method::dense) {
    kernel.launch = [product](const Binding& io) { product(io, nullptr); };
    kernel.takes_blocks = true;
    return kernel;
  }
  if (!gemm) return std::nullopt;
  const Index rows = signature.steps * gemm->row_count();
  std::optional<Tiling> tiling = Tiling::of(*gemm, signature, method, card, rows, false, product != nullptr);
  if (!tiling) return std::nullopt;
  if (dense && tiling->few_rows) {
    tiling->has_product = true;
    tiling->event_density = dense_event_density(rows);
  }
  kernel.launch = DeliveryLaunch(card, *tiling, product, signature, kernel);
  if (method == Method::adaptive && library_is_faster(*gemm, signature, tiling->has_product)) kernel.last_resort = true;
  return kernel;
}

}  // namespace

void add_tile_kernels(KernelTable& table, const Card& card, const GemmRoute& route) {
  table.add_gemms(route.name, mover(card.stream), std::bind_front(plan, card, route.method));
}

}  // namespace gsyn::cuda
