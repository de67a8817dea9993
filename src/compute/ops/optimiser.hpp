#pragma once

// The portable ops that turn a batch's gradients into a change of what is trained.

#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <string_view>

#include "compute/ops/kernel.hpp"
#include "compute/ops/monitor.hpp"

namespace gsyn {

/// Its rules are those of PyTorch's optimisers of the same names.
struct Optimiser {
  enum class Kind { sgd, adam, adamw };

  Kind kind = Kind::sgd;
  double rate = 0;
  double momentum = 0;  ///< of sgd; for the others it is beta 1
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  double clip = 0;  ///< the largest norm of all gradients together; 0 for any
  Index warm_up = 0;
  Index cosine_batches = 0;  ///< 0 for a constant rate

  int moment_count() const { return kind != Kind::sgd ? 2 : (momentum > 0 ? 1 : 0); }

  /// For a batch that is counted from 0.
  GSYN_HOST_DEVICE double rate_at(Index batch) const {
    const auto share = [](Index part, Index all) { return static_cast<double>(part) / static_cast<double>(all); };
    if (batch < warm_up) return rate * share(batch + 1, warm_up);
    if (cosine_batches == 0) return rate;
    if (batch >= cosine_batches) return 0;
    return rate * (1 + std::cos(std::numbers::pi * share(batch - warm_up, cosine_batches - warm_up))) / 2;
  }
};

/// What all arrays of one batch share. It starts as zeros.
struct ChangePlan {
  /// After a gradient that is not finite, the last change is undone, and no other follows.
  enum class Action { none, change, undo, stopped };

  Action action;
  float rate;
  float gradient_factor;
  float first_correction;
  float second_correction;
};

/// Input: all gradients, in a row. Outputs: the ChangePlan, and a Monitor that gets a breach if they are not finite.
struct PlanChange {
  static constexpr std::string_view name = "plan_change";
  static constexpr Index piece_length = 1024;

  Optimiser optimiser;
  Index sample_steps = 1;

  struct SumPiece {
    const float* gradients;
    Index count;
    double* sums;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index piece, const Team& team) const {
      double sum = 0;
      for (Index i = piece * piece_length + team.member; i < std::min((piece + 1) * piece_length, count);
           i += Team::size)
        sum += double{gradients[i]} * gradients[i];
      sum = team.sum(sum);
      if (team.member == 0) sums[piece] = sum;
    }
  };

  struct Decide {
    Optimiser optimiser;
    Index sample_steps;
    const Clock* clock;
    const double* sums;
    Index pieces;
    ChangePlan* plan;
    Monitor* monitor;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index /*unit*/, const Team& team) const {
      using Action = ChangePlan::Action;
      double sum = 0;
      for (Index i = team.member; i < pieces; i += Team::size) sum += sums[i];
      const double norm = std::sqrt(team.sum(sum));
      if (team.member != 0) return;
      if (plan->action >= Action::undo || !(norm <= std::numeric_limits<float>::max())) {
        if (plan->action < Action::undo) monitor->first_breach_step = clock->step + 1;
        plan->action = plan->action == Action::change ? Action::undo : Action::stopped;
        return;
      }
      const Index batch = clock->step / sample_steps;
      const auto left = [batch](double beta) { return 1 - std::pow(beta, static_cast<double>(batch + 1)); };
      *plan = {Action::change, static_cast<float>(optimiser.rate_at(batch)),
               static_cast<float>(optimiser.clip > 0 ? std::fmin(optimiser.clip / (norm + 1e-6), 1.0) : 1),
               static_cast<float>(1 / left(optimiser.momentum)),
               static_cast<float>(1 / std::sqrt(left(optimiser.beta2)))};
    }
  };

  static Index scratch_bytes(const Signature& signature) {
    return ceil_div(signature.inputs[0].extent.count(), piece_length) * Index{sizeof(double)};
  }

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const Index count = io.inputs[0].extent().count();
    const Index pieces = ceil_div(count, piece_length);
    auto* sums = reinterpret_cast<double*>(io.scratch);
    device.teams(pieces, piece_length, SumPiece{io.input(0).data(), count, sums});
    device.teams(1, pieces,
                 Decide{optimiser, sample_steps, io.clock, sums, pieces, io.output<ChangePlan>(0).data(),
                        io.output<Monitor>(1).data()});
  }
};

/// Changes one array as its input, the ChangePlan, says, and clears its gradient.
struct Optimise {
  static constexpr std::string_view name = "optimise";
  static constexpr Index row_length = 256;

  /// `earlier` gets the values from before the change.
  enum Output : std::size_t { values, gradient, earlier, first_moment, second_moment };

  Optimiser optimiser;
  float least = std::numeric_limits<float>::lowest();
  float most = std::numeric_limits<float>::max();
  /// If set, the array is a running statistic, which moves by this share towards what stands for its gradient.
  std::optional<float> tracking{};

  struct Body {
    Optimiser::Kind kind;
    float momentum, beta2, epsilon, decay, least, most, tracking;
    Index count;
    const ChangePlan* plan;
    float *all, *gradients, *before, *firsts, *seconds;

    GSYN_HOST_DEVICE float changed(Index i, float value) const {
      if (tracking >= 0) return value + tracking * (gradients[i] - value);
      float slope = gradients[i] * plan->gradient_factor;
      if (kind == Optimiser::Kind::adamw) {
        value -= plan->rate * decay * value;
      } else {
        slope += decay * value;
      }
      if (kind == Optimiser::Kind::sgd)
        return value - plan->rate * (firsts != nullptr ? firsts[i] = flushed(momentum * firsts[i] + slope) : slope);
      const float first = firsts[i] = flushed(firsts[i] + (1 - momentum) * (slope - firsts[i]));
      const float second = seconds[i] = flushed(beta2 * seconds[i] + (1 - beta2) * slope * slope);
      return value -
             plan->rate * plan->first_correction * first / (std::sqrt(second) * plan->second_correction + epsilon);
    }

    // The moments of a silent neuron's weights would stick among the subnormal numbers, on which CPUs are very slow.
    GSYN_HOST_DEVICE static float flushed(float moment) { return std::abs(moment) < 0x1p-120F ? 0 : moment; }

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Index i = at.x * row_length + at.f;
      if (i >= count) return;
      if (plan->action == ChangePlan::Action::undo) all[i] = before[i];
      if (plan->action != ChangePlan::Action::change) return;
      const float value = changed(i, before[i] = all[i]);
      all[i] = value < least ? least : (value > most ? most : value);
      gradients[i] = 0;
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const auto data = [&io](std::size_t i) { return io.outputs[i].buffer != nullptr ? io.output(i).data() : nullptr; };
    const auto single = [](double number) { return static_cast<float>(number); };
    const Index count = io.outputs[values].extent().count();
    device.each(
        {1, 1, 1, ceil_div(count, row_length), row_length},
        Body{optimiser.kind, single(optimiser.momentum), single(optimiser.beta2), single(optimiser.epsilon),
             single(optimiser.weight_decay), least, most, tracking.value_or(-1), count, io.input<ChangePlan>(0).data(),
             data(values), data(gradient), data(earlier), data(first_moment), data(second_moment)});
  }
};

}  // namespace gsyn
