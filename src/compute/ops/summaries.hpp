#pragma once

// Portable deliveries that rest on figures of a whole sample, or of all features of a cell.

#include <cmath>

#include "compute/ops/measure.hpp"

namespace gsyn {

/// The base of ops that first take a Measure of their input.
struct Measuring {
  static Index scratch_bytes(const Signature& signature) {
    return figure_bytes(signature.inputs[0].extent.n) + Measure::scratch_bytes(signature);
  }

  /// Returns where the figures will be.
  template <class Device>
  static const float* measure(const Measure& op, const Device& device, const Binding& io) {
    const Index batch = io.inputs[0].extent().n;
    Binding own = io;
    own.inputs.resize(1);
    own.outputs = {{io.scratch, Layout::nhwc(Measure::figures_of(batch))}};
    own.scratch += figure_bytes(batch);
    op.run(device, own, Blend::overwrite());
    return io.scratch_at(0);
  }

 private:
  static Index figure_bytes(Index batch) {
    return round_up(float_bytes(batch * Measure::figure_count), Layout::alignment);
  }
};

/// One figure of each sample, which must be one that adds up over tiles. The output has one neuron.
struct Total : Measuring {
  static constexpr std::string_view name = "total";

  Measure op;
  Measure::Figure figure = Measure::l1;
  float factor = 1;

  Term term() const {
    Term found =
        figure == Measure::energy ? op.energy_term() : Term{figure == Measure::l0 ? Term::count : Term::size, op.floor};
    found.factor *= factor;
    return found;
  }
  void describe(OpTraits& traits) const;

  struct Body {
    const float* figures;
    float factor;
    View<float> out;
    Blend blend;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      blend.store(out[at], factor * figures[at.n * Measure::figure_count]);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    device.each(io.outputs[0].extent(), Body{measure(op, device, io) + figure, factor, io.output(0), blend});
  }
};

/// Maps values by the figures of their sample or of their cell. Where a divisor is 0 they stay as they are, but a range
/// gives 0.
struct Rescale : Measuring {
  static constexpr std::string_view name = "rescale";

  enum class Kind { range, standard, rms, l2, softmax, maximum, falling_sigmoid, zero_to_negative };

  Kind kind = Kind::range;
  bool per_cell = false;
  double offset = 0;
  double spread = 1;

  void describe(OpTraits& traits) const;

  struct Figures {
    double mean = 0;
    double deviation = 0;
    double least = 0;
    double most = 0;
    double l2 = 0;
    double count = 0;
  };

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

// A thread takes one cell.
struct Rescale::Body {
  Rescale op;
  const float* of_samples;
  View<const float> in;
  View<float> out;
  Blend blend;

  GSYN_HOST_DEVICE Figures figures(Dims at) const {
    if (of_samples != nullptr) {
      const float* own = of_samples + at.n * Measure::figure_count;
      return {own[Measure::mean],    own[Measure::deviation], own[Measure::minimum],
              own[Measure::maximum], own[Measure::l2],        static_cast<double>(in.extent().per_sample())};
    }
    Figures found{0, 0, in[at], in[at], 0, static_cast<double>(in.extent().f)};
    for (; at.f < in.extent().f; ++at.f) {
      const double value = in[at];
      found.mean += value;
      found.l2 += value * value;
      found.least = value < found.least ? value : found.least;
      found.most = value > found.most ? value : found.most;
    }
    found.mean /= found.count;
    for (at.f = 0; at.f < in.extent().f; ++at.f) found.deviation += (in[at] - found.mean) * (in[at] - found.mean);
    found.deviation = std::sqrt(found.deviation / found.count);
    found.l2 = std::sqrt(found.l2);
    return found;
  }

  GSYN_HOST_DEVICE double mapped(double x, const Figures& all, double exponentials) const {
    switch (op.kind) {
      case Kind::range:
        return all.most == all.least ? 0 : (x - all.least) / (all.most - all.least) * op.spread + op.offset;
      case Kind::standard:
        return all.deviation == 0 ? x : (x - all.mean) / all.deviation * op.spread + op.offset;
      case Kind::rms:
        return all.l2 == 0 ? x : x * std::sqrt(all.count) / all.l2 * op.spread;
      case Kind::l2:
        return all.l2 == 0 ? x : x / all.l2 * op.spread;
      case Kind::softmax:
        return std::exp(x - all.most) / exponentials;
      case Kind::maximum:
        return all.most;
      case Kind::falling_sigmoid:
        return 1 / (1 + std::exp(x));
      default:
        return x == 0 ? -1 : x;
    }
  }

  GSYN_HOST_DEVICE void operator()(Dims at) const {
    const Figures all = figures(at);
    double exponentials = 0;
    for (; op.kind == Kind::softmax && at.f < in.extent().f; ++at.f) exponentials += std::exp(in[at] - all.most);
    for (at.f = 0; at.f < out.extent().f; ++at.f) blend.store(out[at], mapped(in[at], all, exponentials));
  }
};

template <class Device>
void Rescale::run(const Device& device, const Binding& io, Blend blend) const {
  Dims cells = io.outputs[0].extent();
  cells.f = 1;
  device.each(cells, Body{*this, per_cell ? nullptr : measure({}, device, io), io.input(0), io.output(0), blend});
}

}  // namespace gsyn
