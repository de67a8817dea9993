// The bias gradient and batch normalisation on the `native` route.

#include "compute/ops/batch_norm.hpp"
#include "compute/ops/bias.hpp"
#include "compute/ops/normalisation.hpp"
#include "cudakernels/feature_sums.cuh"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

constexpr int thread_cells = 4;

__device__ Dims only(Index feature) { return {0, 0, 0, 0, feature}; }

template <class T, int Width>
struct BiasGradientBody {
  static constexpr int terms = 1;
  static constexpr int cells = 2 * thread_cells;
  static constexpr int resident_blocks = 3;
  using Sum = double;

  View<const T> in;
  View<T> out;
  Blend blend;

  __device__ Packed<T, Width> load(const Dims& at, int /*group*/) const { return Packed<T, Width>::load(&in[at]); }
  __device__ void add(const Packed<T, Width>& values, const Dims& /*at*/, double (&sums)[terms][Width]) const {
#pragma unroll
    for (int l = 0; l < Width; ++l) sums[0][l] += static_cast<Wide<T>>(values.element[l]);
  }
  __device__ void finish(Index feature, int /*group*/, const double (&totals)[terms]) const {
    blend.store(out[only(feature)], totals[0]);
  }
};

// The operands of any pass, with their cells merged. Those that it does not use have null buffers.
struct Operands {
  BatchNorm op;
  View<const void> x, dy, scale, shift, mean, variance;
  View<void> out, running_mean, running_variance, scale_gradient, shift_gradient;
  Blend blend;
  Blend parameter_blend;
  Index sample_cells = 0;
  Index batch = 0;
  const Clock* clock = nullptr;

  void merge(const Binding& io) {
    sample_cells = io.inputs[0].extent().cells();
    batch = io.inputs[0].extent().n;
    clock = io.clock;
    merge_cells({&x.layout, &dy.layout, &out.layout});
  }

  Operands(const TrackMoments& tracking, const Binding& io, Blend /*blend*/)
      : op{.training = true, .tracking = tracking},
        x(io.inputs[0]),
        running_mean(io.outputs[0]),
        running_variance(io.outputs[1]) {
    merge(io);
  }

  Operands(const BatchNorm& forward, const Binding& io, Blend how) : Operands(forward, io.inputs, io.outputs[0], how) {
    x = io.inputs[0];
    running_mean = io.optional_output<void>(BatchNorm::running_mean);
    running_variance = io.optional_output<void>(BatchNorm::running_variance);
    merge(io);
  }

  Operands(const BatchNormBackward& backward, const Binding& io, Blend how)
      : Operands(backward.forward, io.inputs, io.outputs[0], how) {
    dy = io.inputs[0];
    scale_gradient = io.optional_output<void>(BatchNormBackward::scale_gradient);
    shift_gradient = io.optional_output<void>(BatchNormBackward::shift_gradient);
    parameter_blend = backward.parameter_blend;
    if (op.training || scale_gradient.layout.present()) x = io.inputs[BatchNormBackward::original];
    merge(io);
  }

  __device__ Index live_cells() const { return (clock != nullptr ? clock->live_batch : batch) * sample_cells; }

 private:
  Operands(const BatchNorm& forward, const std::vector<View<const void>>& inputs, const View<void>& result, Blend how)
      : op(forward),
        scale(inputs[BatchNorm::scale]),
        shift(inputs[BatchNorm::shift]),
        mean(inputs[BatchNorm::mean]),
        variance(inputs[BatchNorm::variance]),
        out(result),
        blend(how) {}
};

// What the result depends on: the activity in a forward pass, and the gradient in a backward one.
enum class Reads { x, dy, both };

template <Reads What, class T, int Width>
struct Cell {
  Packed<T, Width> x;
  Packed<T, Width> dy;

  __device__ static Cell load(const Operands& io, const Dims& at, Index step = 0) {
    Cell cell;
    if (What != Reads::dy) cell.x = Packed<T, Width>::load(&io.x.as<T>().at_step(step)[at]);
    if (What != Reads::x) cell.dy = Packed<T, Width>::load(&io.dy.as<T>().at_step(step)[at]);
    return cell;
  }

  __device__ Wide<T> result(int l, const Affine<Wide<T>>& affine) const {
    if (What == Reads::dy) return affine.gain * dy.element[l];
    const Wide<T> of_x = affine.of(x.element[l]);
    return What == Reads::x ? of_x : (affine.slope == 0 ? affine.offset : of_x) + affine.gain * dy.element[l];
  }
};

// `table` has each feature's map or, if null, they follow from the given statistics.
template <Reads What, class T, int Width>
struct ApplyBody {
  using Number = Wide<T>;

  Operands io;
  const Affine<Number>* table;
  Spread<thread_cells> spread;
  BlendIn<Number> blend;
  Number epsilon;

  __device__ void maps(Index feature, Affine<Number> (&affine)[Width]) const {
    if (What == Reads::both || table != nullptr) {
#pragma unroll
      for (int l = 0; l < Width; ++l) affine[l] = table[feature + l];
      return;
    }
    const auto load = [feature](const View<const void>& view) {
      return Lanes<Width, Number>::load(&view.as<Number>()[only(feature)]);
    };
    const auto scale = load(io.scale);
    const auto variance = load(io.variance);
    const auto mean = What == Reads::x ? load(io.mean) : scale;
    const auto shift = What == Reads::x ? load(io.shift) : scale;
#pragma unroll
    for (int l = 0; l < Width; ++l) {
      const Number gain = scale.lane[l] * rsqrt(variance.lane[l] + epsilon);
      affine[l] = {mean.lane[l], gain, gain, shift.lane[l]};
    }
  }

  __device__ void operator()(const Dims& first) const {
    const auto cell = [&](int c) { return Dims{first.n, first.z, first.y, first.x + spread.step(first, c), first.f}; };
    Cell<What, T, Width> cells[thread_cells];
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) cells[c] = Cell<What, T, Width>::load(io, cell(c), own_step());
    Affine<Number> affine[Width];
    maps(first.f, affine);
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) {
      LanesOf<T, Width> result;
#pragma unroll
      for (int l = 0; l < Width; ++l) result.lane[l] = cells[c].result(l, affine[l]);
      if (spread.has(first, c)) result.blend_into(&at_own_step(io.out.as<T>())[cell(c)], blend);
    }
  }
};

// The sums are of x − pivot, its square, dy and dy · (x − pivot). The pivot is the feature's first value, which keeps
// a large mean from swamping the variance.
template <Reads What, class T, int Width>
struct MomentsBody {
  static constexpr int terms = What == Reads::x ? 2 : 4;
  static constexpr int cells = thread_cells;
  static constexpr int resident_blocks = What == Reads::x ? 3 : 2;
  using Sum = double;
  using Number = Wide<T>;

  Operands io;
  Affine<Number>* table;

  __device__ Cell<What, T, Width> load(const Dims& at, int /*group*/) const {
    return Cell<What, T, Width>::load(io, at);
  }

  __device__ void add(const Cell<What, T, Width>& cell, const Dims& at, double (&sums)[terms][Width]) const {
    const Dims& extent = io.x.extent();
    if (io.clock != nullptr && ((at.n * extent.z + at.z) * extent.y + at.y) * extent.x + at.x >= io.live_cells())
      return;
    const auto pivot = LanesOf<T, Width>::load(&io.x.as<T>()[only(at.f)]);
#pragma unroll
    for (int l = 0; l < Width; ++l) {
      const double x = double{static_cast<Number>(cell.x.element[l])} - pivot.lane[l];
      sums[0][l] += x;
      sums[1][l] += x * x;
      if constexpr (What == Reads::both) {
        const double dy = static_cast<Number>(cell.dy.element[l]);
        sums[2][l] += dy;
        sums[3][l] += dy * x;
      }
    }
  }

  __device__ Affine<Number> finish(Index feature, int /*group*/, const double (&totals)[terms]) const {
    const auto own = [feature](const auto& view) -> auto& { return view.template as<Number>()[only(feature)]; };
    // All loads come before the first store, so that they wait together.
    const auto given = [&own](const auto& view) -> double { return view.buffer != nullptr ? own(view) : 0; };
    const double scale = given(io.scale);
    const double shift = given(io.shift);
    const double old_mean = io.op.training ? given(io.running_mean) : given(io.mean);
    const double old_variance = io.op.training ? given(io.running_variance) : given(io.variance);
    const double old_scale_gradient = io.parameter_blend.beta != 0 ? given(io.scale_gradient) : 0;
    const double old_shift_gradient = io.parameter_blend.beta != 0 ? given(io.shift_gradient) : 0;
    const Totals all{static_cast<double>(io.live_cells()), totals[0], totals[1], totals[terms - 2], totals[terms - 1]};
    const double pivot = static_cast<Number>(io.x.as<T>()[only(feature)]);
    const double from_pivot = io.op.training ? all.mean() : old_mean - pivot;
    const double variance = io.op.training ? all.variance() : old_variance;
    const double mean = pivot + from_pivot;
    if (io.running_mean.buffer != nullptr) {
      own(io.running_mean) = io.op.tracking.moved(old_mean, mean);
      own(io.running_variance) = io.op.tracking.moved_variance(old_variance, variance, all.count);
    }
    if (io.out.buffer == nullptr) return {};
    const Normalisation normalisation{from_pivot, rsqrt(variance + io.op.epsilon), scale};
    Affine<double> map = normalisation.forward(shift);
    if constexpr (What != Reads::x) {
      if (io.scale_gradient.buffer != nullptr) {
        own(io.scale_gradient) =
            static_cast<Number>(io.parameter_blend.mix(normalisation.scale_gradient(all), old_scale_gradient));
        own(io.shift_gradient) = static_cast<Number>(io.parameter_blend.mix(all.dy, old_shift_gradient));
      }
      map = io.op.training ? normalisation.backward(all) : Affine<double>{0, map.gain, 0, 0};
    }
    // The offset makes up for the rounding of the mean.
    const auto rounded = static_cast<Number>(mean);
    const Affine<Number> affine{
        rounded, static_cast<Number>(map.gain), static_cast<Number>(map.slope),
        static_cast<Number>(map.slope == 0 ? map.offset : map.offset + map.slope * (rounded - mean))};
    if (table != nullptr) table[feature] = affine;
    return affine;
  }

  __device__ void afterwards(Index feature, const Affine<Number>& affine) const {
    const Dims extent{io.out.extent().n, io.out.extent().z, io.out.extent().y, io.out.extent().x, 1};
    for (Index i = threadIdx.x; i < extent.count(); i += blockDim.x) {
      Dims at = unravel(i, extent);
      at.f = feature;
      io.blend.store(io.out.as<T>()[at], load(at, 0).result(0, affine));
    }
  }
};

template <class T, int Width>
using ForwardMoments = MomentsBody<Reads::x, T, Width>;
template <class T, int Width>
using BackwardMoments = MomentsBody<Reads::both, T, Width>;

template <Reads What, class T>
void apply(cudaStream_t stream, const Operands& io, const Affine<Wide<T>>* table, Index steps) {
  const Spread<thread_cells> spread(io.out.extent());
  Domain threads(spread.firsts(io.out.extent()), steps, io.out.layout.is_planar());
  threads.backwards = table != nullptr;
  const bool vectorise = have_vectors(widest<T>, io.x.layout, io.dy.layout, io.out.layout) &&
                         (table != nullptr || have_vectors(widest<T>, io.scale.layout, io.shift.layout, io.mean.layout,
                                                           io.variance.layout));
  with_width<T>(vectorise, [&]<int Width>(std::integral_constant<int, Width>) {
    for_each<Width>(stream, threads,
                    ApplyBody<What, T, Width>{io, table, spread, io.blend, static_cast<Wide<T>>(io.op.epsilon)});
  });
}

template <Reads What, class Op>
Kernel plan_without_sums(const Card& card, const Op& op, const Signature& signature) {
  const auto launch = [stream = card.stream, op, blend = signature.blend](const Binding& io) {
    with_floating(io.inputs[0].layout.type,
                  [&]<class T>(T) { apply<What, T>(stream, Operands(op, io, blend), nullptr, io.steps); });
  };
  return {.launch = launch, .takes_blocks = true};
}

template <Reads What, template <class, int> class Moments, class Op>
Kernel plan_with_sums(const Card& card, const Op& op, const Signature& signature) {
  const Layout& first = signature.inputs[0];
  const Layout& x = What == Reads::x ? first : signature.inputs[BatchNormBackward::original];
  const Index table_bytes = x.extent.f * 4 * element_bytes(statistics_type(x.type));
  Kernel kernel;
  const FeatureSums sums(std::type_identity<Moments<float, 1>>{}, card, x, 1, FeatureSums::width_for(first, x),
                         signature, kernel, table_bytes);
  const Index table_offset = kernel.reserve_scratch(sums.is_sliced() ? table_bytes : 0);
  kernel.launch = [=, stream = card.stream, blend = signature.blend](const Binding& io) {
    const Operands operands(op, io, blend);
    with_floating(operands.x.layout.type, [&]<class T>(T) {
      auto* table = sums.is_sliced() ? reinterpret_cast<Affine<Wide<T>>*>(io.scratch + table_offset) : nullptr;
      sums.launch<Moments, T>(io, operands.x.extent(), operands, table);
      if (sums.is_sliced() && operands.out.buffer != nullptr) apply<What, T>(stream, operands, table, 1);
    });
  };
  return kernel;
}

Kernel plan_bias_gradient(const Card& card, const BiasGradient& /*op*/, const Signature& signature) {
  const Layout& given = signature.inputs[0];
  Kernel kernel;
  const FeatureSums sums(std::type_identity<BiasGradientBody<float, 1>>{}, card, given, 1,
                         FeatureSums::width_for(given), signature, kernel);
  kernel.launch = [sums, blend = signature.blend](const Binding& io) {
    View<const void> in = io.inputs[0];
    merge_cells({&in.layout});
    with_floating(in.layout.type, [&]<class T>(T) {
      sums.launch<BiasGradientBody, T>(io, in.extent(), in.as<T>(), io.output<T>(0), blend);
    });
  };
  return kernel;
}

}  // namespace

void add_per_feature_kernels(KernelTable& table, const Card& card) {
  table.add<BiasGradient>(native_route, std::bind_front(plan_bias_gradient, card));
  table.add<TrackMoments>(native_route, std::bind_front(plan_with_sums<Reads::x, ForwardMoments, TrackMoments>, card));
  table.add<BatchNorm>(native_route, [card](const BatchNorm& op, const Signature& signature) {
    return op.training ? plan_with_sums<Reads::x, ForwardMoments>(card, op, signature)
                       : plan_without_sums<Reads::x>(card, op, signature);
  });
  table.add<BatchNormBackward>(native_route, [card](const BatchNormBackward& op, const Signature& signature) {
    return op.forward.training || signature.has_output(BatchNormBackward::scale_gradient)
               ? plan_with_sums<Reads::both, BackwardMoments>(card, op, signature)
               : plan_without_sums<Reads::dy>(card, op, signature);
  });
}

}  // namespace gsyn::cuda
