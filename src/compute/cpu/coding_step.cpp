// CodingStep and Reconstruct on the `events` route. Active neurons add their kernels to the reconstruction, and the
// errors are projected back densely. The activity is stored on every step.

#include "compute/ops/coding_step.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "compute/cpu/event_sums.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

// The projection works on this many cells and features at once.
constexpr Index cell_group = 4;
constexpr Index feature_group = 32;
// Rows of the error that one task reconstructs. A pixel's sum does not depend on it.
constexpr Index band_rows = 64;
// On an error of so many, the usual routes choose better between events and dense products.
constexpr Index deep_features = 16;

struct Geometry {
  WindowAxis y;
  WindowAxis x;
  Dims code;
  Dims error;  ///< with the features of all errors side by side

  Index kernel_row() const { return x.kernel * error.f; }
  Index taps() const { return y.kernel * kernel_row(); }
  /// The error with the zeros that its windows reach.
  Layout padded() const {
    return Layout::nhwc({error.n, 1, std::max(y.span(code.y), y.padding + error.y),
                         std::max(x.span(code.x), x.padding + error.x), error.f});
  }
  Index bands() const { return ceil_div(padded().extent.y, band_rows); }
  /// The packed weights are [feature group, tap, feature].
  Index packed_weights() const { return round_up(code.f, feature_group) * taps(); }
};

const float* row_of(const View<const float>& channel, const Dims& at) {
  return channel.buffer == nullptr ? nullptr : &channel[at];
}

// Leaves the reconstruction in these rows of `padded`.
void reconstruct(const Geometry& g, const View<const float>& activity, const float* weights, const View<float>& padded,
                 Index element, Range rows) {
  const Index taps = g.taps();
  const Index kernel_row = g.kernel_row();
  std::fill_n(&padded[{element, 0, rows.begin}], rows.size() * padded.stride().y, 0.0F);
  std::vector<float> patch(taps);
  std::vector<Index> active(g.code.f);
  for (Index y = 0; y < g.code.y; ++y) {
    const Range shared{std::max(y * g.y.stride, rows.begin), std::min(y * g.y.stride + g.y.kernel, rows.end)};
    for (Index x = 0; x < g.code.x && shared.size() > 0; ++x) {
      const float* cell = &activity[{element, 0, y, x}];
      Index count = 0;
      for (Index first = 0; first < g.code.f; first += 32) {
        std::uint32_t bits = nonzero_bits(cell + first, static_cast<int>(std::min<Index>(32, g.code.f - first)));
        for (; bits != 0; bits &= bits - 1) active[count++] = first + std::countr_zero(bits);
      }
      if (count == 0) continue;
      std::ranges::fill(patch, 0.0F);
      for (const Index f : std::span(active).first(count)) {
        const float value = cell[f];
        for (Index tap = 0; tap < taps; ++tap) patch[tap] = std::fma(value, weights[f * taps + tap], patch[tap]);
      }
      for (Index row = shared.begin; row < shared.end; ++row) {
        float* to = &padded[{element, 0, row, x * g.x.stride}];
        const float* from = &patch[(row - y * g.y.stride) * kernel_row];
        for (Index i = 0; i < kernel_row; ++i) to[i] += from[i];
      }
    }
  }
}

// Turns these rows of `padded` from the reconstruction into the error, and publishes both.
void subtract(const Geometry& g, float gain, const Binding& io, const View<float>& padded, Index element, Range rows) {
  const Index length = g.error.x * g.error.f;
  const Index before = g.x.padding * g.error.f;
  const auto publish = [&](std::size_t output, const Dims& at, const float* values) {
    if (io.outputs[output].buffer == nullptr) return;
    std::copy_n(values, length, &io.output(output)[at]);
    Monitor& monitor = *io.output<Monitor>(output + 1).data();
    unsigned not_finite = 0;
    for (Index i = 0; i < length; ++i) not_finite |= maths::not_finite_bits(values[i]);
    if (not_finite != 0) Neurons::report(Run::not_finite, io.clock->step, monitor);
    if (element < io.clock->live_batch) std::atomic_ref(monitor.active) += count_active(values, length);
  };
  for (Index row = rows.begin; row < rows.end; ++row) {
    float* line = &padded[{element, 0, row}];
    const Dims at{element, 0, row - g.y.padding};
    const bool inside = g.error.holds_cell(at);
    std::fill(line, line + before, 0.0F);
    std::fill(line + before + (inside ? length : 0), line + padded.stride().y, 0.0F);
    if (!inside) continue;
    line += before;
    publish(CodingStep::reconstruction, at, line);
    const float* plus = row_of(io.input(CodingStep::error_excitatory), at);
    const float* minus = row_of(io.input(CodingStep::error_inhibitory), at);
    for (Index i = 0; i < length; ++i)
      line[i] = ((plus == nullptr ? 0 : plus[i]) - (minus == nullptr ? 0 : minus[i])) + gain * line[i];
    publish(CodingStep::error, at, line);
  }
}

// Writes [x, features] for one row of the code. `drive` has room for a spare group of features.
template <int Lanes>
void project(const Geometry& g, const float* packed, const View<float>& padded, Index element, Index y, float* drive) {
  using Vector = typename VectorOf<Lanes>::Type;
  constexpr Index vectors = 2;
  const Index kernel_row = g.kernel_row();
  for (Index x = 0; x < g.code.x; x += cell_group) {
    std::array<const float*, cell_group> windows{};
    for (Index c = 0; c < cell_group; ++c)
      windows[c] = &padded[{element, 0, y * g.y.stride, std::min(x + c, g.code.x - 1) * g.x.stride}];
    // Downwards, so that what spills past a cell's last feature is overwritten by the next cell's first.
    for (Index f = round_up(g.code.f, vectors * Lanes); (f -= vectors * Lanes) >= 0;) {
      const float* weights = packed + f / feature_group * feature_group * g.taps() + f % feature_group;
      Vector sums[cell_group][vectors] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops the attributes
      for (Index row = 0; row < g.y.kernel; ++row) {
        for (Index i = row * padded.stride().y; i < row * padded.stride().y + kernel_row;
             ++i, weights += feature_group) {
          for (Index k = 0; k < cell_group * vectors; ++k)
            add_product(sums[k / vectors][k % vectors], windows[k / vectors][i],
                        reinterpret_cast<const Vector*>(weights)[k % vectors]);
        }
      }
      for (Index c = 0; c < std::min(cell_group, g.code.x - x); ++c)
        std::memcpy(drive + (x + c) * g.code.f + f, sums[c], sizeof(sums[c]));
    }
  }
}

void update_row(const Geometry& g, const CodingStep& op, const NeuronCode& code, const Binding& io, const Dims& at,
                float* drive) {
  const Index length = g.code.x * g.code.f;
  if (const float* more = row_of(io.input(op.first_channel()), at)) {
    for (Index i = 0; i < length; ++i) drive[i] += more[i];
  }
  const float* inhibition = row_of(io.input(op.first_channel() + 1), at);
  float* activity = &io.output(CodingStep::activity)[at];
  Monitor& monitor = *io.output<Monitor>(CodingStep::monitor).data();
  Neurons neurons(code, io, op.first_coefficient(), g.code);
  for (Index first = 0; first < length; first += Run::longest) {
    neurons.channels()[0] = drive + first;
    neurons.channels()[1] = inhibition == nullptr ? nullptr : inhibition + first;
    for (std::size_t s = 0; s < neurons.states().size(); ++s)
      neurons.states()[s] = &io.output(CodingStep::first_state + s)[at] + first;
    neurons.update(*io.clock, at.n, at.y * length + first, static_cast<int>(std::min(Run::longest, length - first)),
                   activity + first, monitor);
  }
  if (at.n < io.clock->live_batch) std::atomic_ref(monitor.active) += count_active(activity, length);
}

// Fills these rows of `padded` from the stored errors.
void gather(const Geometry& g, Index errors, const Binding& io, const View<float>& padded, Index element, Range rows) {
  std::fill_n(&padded[{element, 0, rows.begin}], rows.size() * padded.stride().y, 0.0F);
  const Index depth = g.error.f / errors;
  for (Index e = 0; e < errors; ++e) {
    const View<const float> error = io.input(e * CodingStep::inputs_per_error + CodingStep::error_excitatory);
    for (Index y = std::max(rows.begin, g.y.padding); y < std::min(rows.end, g.y.padding + g.error.y); ++y) {
      for (Index x = 0; x < g.error.x; ++x)
        std::copy_n(&error[{element, 0, y - g.y.padding, x}], depth,
                    &padded[{element, 0, y, x + g.x.padding, e * depth}]);
    }
  }
}

double sum_terms(const Term& term, const float* values, Index count) {
  constexpr Index lanes = 16;
  std::array<double, lanes> sums{};
  const auto add_all = [&](Term::Kind kind) {
    for (Index first = 0; first < count; first += lanes) {
      for (Index i = 0; i < std::min(lanes, count - first); ++i) sums[i] += term.of(values[first + i], kind);
    }
  };
  // The usual kinds get loops of their own.
  term.kind == Term::square ? add_all(Term::square)
                            : (term.kind == Term::size ? add_all(Term::size) : add_all(term.kind));
  return std::reduce(sums.begin(), sums.end());
}

// Each row of the code has a part, with its share of the error's rows.
void add_totals(const CodingStep& op, Index rows, const Binding& io, const Dims& at) {
  for (std::size_t i = 0; i < op.totals.size(); ++i) {
    const auto& [term, of_error] = op.totals[i];
    const View<float> layer = io.output(of_error ? CodingStep::error : CodingStep::activity);
    const Dims& extent = layer.extent();
    double sum = 0;
    for (Index y = at.y * extent.y / rows; y < (at.y + 1) * extent.y / rows; ++y)
      sum += sum_terms(term, &layer[{at.n, 0, y}], extent.x * extent.f);
    io.output(CodingStep::first_total + i)[{at.n, 0, 0, 0, at.y}] = static_cast<float>(sum * term.factor);
  }
}

// Calls visit(batch element, rows of the padded error).
template <class Visit>
void for_each_band(const Geometry& g, const Visit& visit) {
  const Index bands = g.bands();
  const Index height = g.padded().extent.y;
  const int lanes = vector_lanes();
  parallel_for(g.code.n * bands, ceil_div(g.code.per_sample() * 4, bands), [&](Index task) {
    const Range rows{task % bands * band_rows, std::min((task % bands + 1) * band_rows, height)};
    with_vectors(lanes, [&](auto /*lanes*/) { visit(task / bands, rows); });
  });
}

void step(const Geometry& g, const CodingStep& op, const NeuronCode& code, const Binding& io) {
  const View<float> padded{io.scratch_at(0), g.padded()};
  for_each_band(g, [&](Index element, Range rows) {
    if (!op.loop) return gather(g, std::ssize(op.gains), io, padded, element, rows);
    reconstruct(g, io.output(CodingStep::activity), io.input(CodingStep::weights).data(), padded, element, rows);
    subtract(g, op.loop->gain, io, padded, element, rows);
  });
  const int lanes = vector_lanes();
  parallel_for(g.code.n * g.code.y, g.code.x * g.code.f * ceil_div(g.taps(), 8), [&](Index task) {
    const Dims at{task / g.code.y, 0, task % g.code.y};
    std::vector<float> drive(g.code.x * g.code.f + feature_group);
    with_vectors(lanes, [&]<int Lanes>(LaneCount<Lanes> /*lanes*/) {
      project<Lanes>(g, io.packed_weights(), padded, at.n, at.y, drive.data());
      update_row(g, op, code, io, at, drive.data());
      add_totals(op, g.code.y, io, at);
    });
  });
}

void pack(const Geometry& g, const std::vector<float>& gains, const Binding& io) {
  const Index depth = g.error.f / std::ssize(gains);
  const Index taps = g.taps();
  std::fill_n(io.packed_weights(), g.packed_weights(), 0.0F);
  for (Index e = 0; e < std::ssize(gains); ++e) {
    const float* weight = io.input(e * CodingStep::inputs_per_error).data();
    for (Index f = 0; f < g.code.f; ++f) {
      float* own = io.packed_weights() + f / feature_group * feature_group * taps + f % feature_group;
      for (Index first = e * depth; first < taps; first += g.error.f) {
        for (Index tap = first; tap < first + depth; ++tap) own[tap * feature_group] = gains[e] * *weight++;
      }
    }
  }
}

std::optional<Kernel> plan_step(const CodingStep& op, const Signature& signature) {
  Geometry g{op.window.y(), op.window.x(), signature.outputs[CodingStep::activity].extent, op.error_extent(signature)};
  if (!is_planar(op.window, g.error) || g.code.z != 1) return std::nullopt;
  const bool is_deep = !op.loop && g.error.f >= deep_features;
  g.error.f *= std::ssize(op.gains);
  Kernel kernel{{}, std::bind_front(pack, g, op.gains), g.padded().bytes(), float_bytes(g.packed_weights()), is_deep};
  NeuronCode::attach(kernel, op.update.as<Update>(), std::bind_front(step, g, op));
  return kernel;
}

std::optional<Kernel> plan_reconstruct(const Reconstruct& op, const Signature& signature) {
  const Geometry g{op.window.y(), op.window.x(), signature.inputs[0].extent, signature.outputs[0].extent};
  if (!is_planar(op.window, g.error) || g.code.z != 1) return std::nullopt;
  const auto launch = [g, blend = BlendIn<float>(signature.blend)](const Binding& io) {
    const View<float> padded{io.scratch_at(0), g.padded()};
    for_each_band(g, [&](Index element, Range rows) {
      reconstruct(g, io.input(0), io.input(1).data(), padded, element, rows);
      for (Index y = std::max(rows.begin, g.y.padding); y < std::min(rows.end, g.y.padding + g.error.y); ++y) {
        const float* sums = &padded[{element, 0, y, g.x.padding}];
        float* result = &io.output(0)[{element, 0, y - g.y.padding}];
        for (Index i = 0; i < g.error.x * g.error.f; ++i) blend.store(result[i], sums[i]);
      }
    });
  };
  return Kernel{launch, {}, g.padded().bytes(), 0, g.error.f >= deep_features};
}

}  // namespace

void add_coding_kernels(KernelTable& table) {
  table.add<CodingStep>(events_route, plan_step);
  table.add<Reconstruct>(events_route, plan_reconstruct);
}

}  // namespace gsyn::cpu
