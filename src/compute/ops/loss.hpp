#pragma once

// The portable ops that give a training its loss, and the gradients that start from it. Each is launched once, on the
// frames of a whole sample.

#include <cmath>
#include <string_view>

#include "compute/ops/packed.hpp"

namespace gsyn {

/// The loss of each batch element, and the gradient of the batch's mean.
struct Loss {
  static constexpr std::string_view name = "loss";

  enum class Kind { cross_entropy, squared_error };
  enum class Over { last, mean, max, every };
  /// Either of the last two may be absent. Without targets, the label's neuron should be 1 and the others 0.
  enum Input : std::size_t { activity, labels, targets };
  /// `witness` has a value for each element, which is 0 unless its loss is not finite.
  enum Output : std::size_t { gradient, figures, witness };
  enum Figure : int { value, is_correct, penalty, figure_count };

  Kind kind = Kind::cross_entropy;
  Over over = Over::last;
  SampleSchedule schedule{};

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct Loss::Body {
  Loss op;
  const Clock* clock;
  View<const float> scores;
  const float* label_of;
  View<const float> wanted;
  View<float> gradients;
  float* all_figures;
  float* witnesses;

  struct Reduced {
    double value;
    Range steps;  ///< that share its gradient
  };

  GSYN_HOST_DEVICE static float& at(const View<float>& view, Index element, Index neuron, Index step) {
    return view.data()[step * view.layout.frame + element * view.stride().n + neuron];
  }

  GSYN_HOST_DEVICE Reduced reduced(const View<const float>& view, Index element, Index neuron, Range steps) const {
    const float* first = view.data() + element * view.stride().n + neuron;
    Reduced found{0, steps};
    if (op.over != Over::max) {
      for (Index step = steps.begin; step < steps.end; ++step) found.value += first[step * view.layout.frame];
      return {found.value / static_cast<double>(steps.size()), steps};
    }
    for (Index step = steps.begin; step < steps.end; ++step) {
      const double own = first[step * view.layout.frame];
      if (step == steps.begin || !(own <= found.value)) found = {own, {step, step + 1}};
    }
    return found;
  }

  // The loss on the scores of these steps. Their gradient counts `share`.
  template <class Team>
  GSYN_HOST_DEVICE double take(Index element, Range steps, double share, const Team& team) const {
    const Index neurons = scores.extent().per_sample();
    const Index label = label_of != nullptr ? static_cast<Index>(label_of[element]) : -1;
    const auto each = [&](const auto& visit) {
      for (Index i = team.member; i < neurons; i += Team::size) visit(i, reduced(scores, element, i, steps));
    };
    double most = -HUGE_VAL;
    double sum = 0;
    if (op.kind == Kind::cross_entropy) {
      each([&](Index /*i*/, const Reduced& score) { most = std::fmax(most, score.value); });
      most = team.max(most);
      each([&](Index /*i*/, const Reduced& score) { sum += std::exp(score.value - most); });
      sum = team.sum(sum);
    }
    double loss = 0;
    each([&](Index i, const Reduced& score) {
      const double target = wanted.buffer != nullptr ? reduced(wanted, element, i, steps).value : (i == label ? 1 : 0);
      double slope = 2 * (score.value - target) / static_cast<double>(neurons);
      if (op.kind == Kind::squared_error) {
        loss += slope * (score.value - target) / 2;
      } else {
        slope = std::exp(score.value - most) / sum - target;
        loss += i == label ? std::log(sum) + most - score.value : 0;
      }
      const auto of_step = static_cast<float>(slope * share / static_cast<double>(score.steps.size()));
      for (Index step = score.steps.begin; gradients.buffer != nullptr && step < score.steps.end; ++step)
        at(gradients, element, i, step) = of_step;
    });
    return team.sum(loss);
  }

  // Of equal scores, the first counts.
  template <class Team>
  GSYN_HOST_DEVICE bool answers(Index element, Index label, Range steps, const Team& team) const {
    const double own = reduced(scores, element, label, steps).value;
    double better = 0;
    for (Index i = team.member; i < scores.extent().per_sample(); i += Team::size) {
      const double other = reduced(scores, element, i, steps).value;
      better += other > own || (other == own && i < label) ? 1 : 0;
    }
    return team.sum(better) == 0;
  }

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index element, const Team& team) const {
    const Index count = op.schedule.hold;
    const Range steps{op.over == Over::last ? count - 1 : 0, count};
    float* own = all_figures + element * figure_count;
    double loss = 0;
    bool correct = false;
    if (element < clock->live_batch) {
      const double share = 1 / static_cast<double>(op.schedule.live_batch(clock->step));
      const auto each = static_cast<double>(count);
      if (op.over != Over::every) loss = take(element, steps, share, team);
      for (Index step = 0; op.over == Over::every && step < count; ++step)
        loss += take(element, {step, step + 1}, share / each, team) / each;
      correct = label_of != nullptr && answers(element, static_cast<Index>(label_of[element]), steps, team);
    }
    if (team.member != 0) return;
    own[value] = static_cast<float>(loss);
    own[is_correct] = correct ? 1 : 0;
    own[penalty] = 0;
    if (witnesses != nullptr) witnesses[element] = own[value] - own[value];
  }
};

/// It writes only the gradients that are not 0.
template <class Device>
void Loss::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  const auto data = [](const auto& view) { return view.buffer != nullptr ? view.data() : nullptr; };
  const Dims& extent = io.inputs[activity].extent();
  device.teams(extent.n, 64 * extent.per_sample() * schedule.hold,
               Body{*this, io.clock, io.input(activity), data(io.input(labels)), io.input(targets), io.output(gradient),
                    io.output(figures).data(), data(io.output(witness))});
}

/// The penalty is `weight` times the mean square of how far each neuron's mean activity lies from `target`. Input: the
/// activity. Outputs: those distances, and the gradient of the batch's penalty on any one step.
struct RatePenalty {
  static constexpr std::string_view name = "rate_penalty";

  double weight = 0;
  double target = 0;
  SampleSchedule schedule{};
  ValueType type{};  ///< real unless the input is packed

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct RatePenalty::Body {
  RatePenalty op;
  const Clock* clock;
  View<const float> activity;
  View<float> distances;
  View<float> gradients;

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    const PackedReader reader{reinterpret_cast<const std::uint32_t*>(activity.buffer), op.type.packing()};
    const Index steps = op.schedule.hold;
    float sum = 0;
    for (Index step = 0, place = activity.layout.at(at); step < steps; ++step, place += activity.layout.frame)
      sum += op.type.is_real() ? activity.buffer[place] : static_cast<float>(reader.count(place));
    const double distance = at.n < clock->live_batch ? sum * op.type.unit / static_cast<double>(steps) - op.target : 0;
    const Index terms = steps * activity.extent().per_sample() * op.schedule.live_batch(clock->step);
    distances[at] = static_cast<float>(distance);
    gradients[at] = static_cast<float>(2 * op.weight * distance / static_cast<double>(terms));
  }
};

template <class Device>
void RatePenalty::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.each(io.outputs[0].extent(), Body{*this, io.clock, io.input(0), io.output(0), io.output(1)});
}

/// Clears the spare elements of a short batch. Its output has the elements from `first_element` on.
struct ClearSpare {
  static constexpr std::string_view name = "clear_spare";

  Index first_element = 0;

  struct Body {
    Index first_element;
    const Clock* clock;
    View<float> out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      if (first_element + at.n >= clock->live_batch) out[at] = 0;
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(), Body{first_element, io.clock, io.output(0)});
  }
};

}  // namespace gsyn
