// Bias and batch normalisation on the `reference` route.

#include <cmath>

#include "compute/cpu/elements.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/ops/batch_norm.hpp"
#include "compute/ops/bias.hpp"

namespace gsyn::cpu {
namespace {

// Neighbouring features that one thread takes through all cells. They fill a cache line.
class Band {
 public:
  static constexpr Index widest = 16;
  using Values = std::array<double, widest>;

  Band(const Dims& extent, Index number, const Clock* clock)
      : extent_(extent),
        first_(number * widest),
        count_(std::min(widest, extent.f - first_)),
        live_(clock != nullptr ? clock->live_batch : extent.n) {}

  /// The values of one feature in the live batch.
  double population() const { return static_cast<double>(live_ * extent_.cells()); }

  Values at(const View<const void>& view, Dims cell = {}) const {
    Values values{};
    cell.f = first_;
    read_run(view, cell, count_, values.data());
    return values;
  }

  /// Writes value(i) for each feature.
  template <class Value>
  void store(const View<void>& view, Dims cell, Blend blend, const Value& value) const {
    Values values;
    for (Index i = 0; i < count_; ++i) values[i] = value(i);
    cell.f = first_;
    write_run(view, cell, count_, values.data(), blend);
  }

  /// Of term(i, a, b) over the live batch, where a and b are from the two tensors.
  template <class Term>
  Values sum(const View<const void>& first, const View<const void>& second, const Term& term) const {
    Values sums{};
    for_each_cell(extent_, live_, [&](const Dims& cell) {
      const Values a = at(first, cell);
      const Values b = &first == &second ? a : at(second, cell);
      for (Index i = 0; i < count_; ++i) sums[i] += term(i, a[i], b[i]);
    });
    return sums;
  }

  Values sum(const View<const void>& view) const {
    return sum(view, view, [](Index /*i*/, double value, double /*same*/) { return value; });
  }

 private:
  Dims extent_;
  Index first_;
  Index count_;
  Index live_;
};

template <class Body>
void for_each_band(const Binding& io, const Body& body) {
  const Dims& extent = io.inputs[0].extent();
  parallel_for(ceil_div(extent.f, Band::widest), extent.n * extent.cells() * Band::widest,
               [&](Index number) { body(Band(extent, number, io.clock)); });
}

struct Moments {
  Band::Values mean;
  Band::Values variance;

  static Moments of(const Band& band, const View<const void>& x) {
    Moments moments{band.sum(x), {}};
    for (double& mean : moments.mean) mean /= band.population();
    moments.variance = band.sum(x, x, [&moments](Index i, double value, double /*same*/) {
      return (value - moments.mean[i]) * (value - moments.mean[i]);
    });
    for (double& variance : moments.variance) variance /= band.population();
    return moments;
  }

  static Moments given(const Band& band, const Binding& io) {
    return {band.at(io.inputs[BatchNorm::mean]), band.at(io.inputs[BatchNorm::variance])};
  }

  Band::Values deviations(double epsilon) const {
    Band::Values values = variance;
    for (double& value : values) value = std::sqrt(value + epsilon);
    return values;
  }

  void track(const TrackMoments& op, const Band& band, const View<void>& means, const View<void>& variances) const {
    const Moments running{band.at(means), band.at(variances)};
    band.store(means, {}, {}, [&](Index i) { return op.moved(running.mean[i], mean[i]); });
    band.store(variances, {}, {},
               [&](Index i) { return op.moved_variance(running.variance[i], variance[i], band.population()); });
  }
};

void batch_norm(const BatchNorm& op, const Binding& io, Blend blend) {
  const View<const void>& in = io.inputs[BatchNorm::activity];
  for_each_band(io, [&](const Band& band) {
    const Moments moments = op.training ? Moments::of(band, in) : Moments::given(band, io);
    if (const auto means = io.optional_output<void>(BatchNorm::running_mean); means.buffer != nullptr)
      moments.track(op.tracking, band, means, io.outputs[BatchNorm::running_variance]);
    const Band::Values deviation = moments.deviations(op.epsilon);
    const Band::Values scale = band.at(io.inputs[BatchNorm::scale]);
    const Band::Values shift = band.at(io.inputs[BatchNorm::shift]);
    for_each_cell(in.extent(), in.extent().n, [&](const Dims& cell) {
      const Band::Values x = band.at(in, cell);
      band.store(io.outputs[0], cell, blend,
                 [&](Index i) { return scale[i] * (x[i] - moments.mean[i]) / deviation[i] + shift[i]; });
    });
  });
}

void batch_norm_backward(const BatchNormBackward& op, const Binding& io, Blend blend) {
  const View<const void>& gradient = io.inputs[BatchNorm::activity];
  const View<void> scale_gradient = io.optional_output<void>(BatchNormBackward::scale_gradient);
  const bool training = op.forward.training;
  for_each_band(io, [&](const Band& band) {
    const Moments moments =
        training ? Moments::of(band, io.inputs[BatchNormBackward::original]) : Moments::given(band, io);
    const Band::Values deviation = moments.deviations(op.forward.epsilon);
    const auto normalised = [&](Index i, double x) { return (x - moments.mean[i]) / deviation[i]; };
    Band::Values of_shift{};
    Band::Values of_scale{};
    if (training || scale_gradient.buffer != nullptr) {
      of_shift = band.sum(gradient);
      of_scale = band.sum(gradient, io.inputs[BatchNormBackward::original],
                          [&](Index i, double dy, double x) { return dy * normalised(i, x); });
    }
    if (scale_gradient.buffer != nullptr) {
      band.store(scale_gradient, {}, op.parameter_blend, [&](Index i) { return of_scale[i]; });
      band.store(io.outputs[BatchNormBackward::shift_gradient], {}, op.parameter_blend,
                 [&](Index i) { return of_shift[i]; });
    }
    const Band::Values scale = band.at(io.inputs[BatchNorm::scale]);
    for_each_cell(gradient.extent(), gradient.extent().n, [&](const Dims& cell) {
      const Band::Values dy = band.at(gradient, cell);
      const Band::Values x = training ? band.at(io.inputs[BatchNormBackward::original], cell) : Band::Values{};
      band.store(io.outputs[0], cell, blend, [&](Index i) {
        const double through_moments =
            training ? (of_shift[i] + of_scale[i] * normalised(i, x[i])) / band.population() : 0;
        return scale[i] / deviation[i] * (dy[i] - through_moments);
      });
    });
  });
}

}  // namespace

void add_reference_per_feature_kernels(KernelTable& table) {
  table.add_direct<AddBias>(reference_route, [](const AddBias&, const Binding& io, Blend blend) {
    copy(io.inputs[0].with(io.inputs[0].layout.broadcast(io.outputs[0].extent())), io.outputs[0], blend);
  });
  table.add_direct<BiasGradient>(reference_route, [](const BiasGradient&, Binding io, Blend blend) {
    // Its batch may hold several steps, so all elements count.
    io.clock = nullptr;
    for_each_band(io, [&](const Band& band) {
      band.store(io.outputs[0], {}, blend, [sums = band.sum(io.inputs[0])](Index i) { return sums[i]; });
    });
  });
  table.add_direct<TrackMoments>(reference_route, [](const TrackMoments& op, const Binding& io, Blend /*blend*/) {
    for_each_band(
        io, [&](const Band& band) { Moments::of(band, io.inputs[0]).track(op, band, io.outputs[0], io.outputs[1]); });
  });
  table.add_direct<BatchNorm>(reference_route, batch_norm);
  table.add_direct<BatchNormBackward>(reference_route, batch_norm_backward);
}

}  // namespace gsyn::cpu
