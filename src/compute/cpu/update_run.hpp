#pragma once

#include <atomic>

#include "compute/cpu/parallel.hpp"
#include "compute/ops/update.hpp"

namespace gsyn::cpu {

/// Threads may be at different steps of a block, so a later one may get there first.
inline void note_not_finite(Monitor& monitor, Index step) {
  const std::atomic_ref first(monitor.first_nan_step);
  const auto own = static_cast<std::uint64_t>(step + 1);
  for (std::uint64_t seen = 0; (seen == 0 || own < seen) && !first.compare_exchange_weak(seen, own);) {
  }
}

struct Tally {
  Index active = 0;
  std::uint32_t not_finite = 0;

  void add(const Tally& more, bool live) { *this = {active + (live ? more.active : 0), not_finite | more.not_finite}; }
  void report(Monitor& monitor, Index step) const {
    std::atomic_ref(monitor.active) += active;
    if (not_finite != 0) note_not_finite(monitor, step);
  }
};

/// The channels and states of at most `longest_run` neighbouring neurons. A null channel is silent.
template <class Neuron>
struct Run {
  std::array<const float*, Neuron::channel_count> channels{};
  std::array<float*, Neuron::state_count> states{};
};

/// `neuron_at` gives the parameters of each.
template <class Neuron, class NeuronAt>
Tally update_run(const NeuronAt neuron_at, Run<Neuron> run, int count, Site site, float* activity) {
  static constexpr std::array<float, longest_run> silence{};
  for (const float*& channel : run.channels) channel = channel == nullptr ? silence.data() : channel;
  int active = 0;
  std::uint32_t not_finite = 0;
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int i = 0; i < count; ++i) {
    typename Neuron::Channels channels;
    typename Neuron::State state;
    for (std::size_t c = 0; c != channels.size(); ++c) channels[c] = run.channels[c][i];
    for (std::size_t s = 0; s != state.size(); ++s) state[s] = run.states[s][i];
    const float result = neuron_at(i).step(channels, state, {site.step, site.sample, site.neuron + i});
    for (std::size_t s = 0; s != state.size(); ++s) run.states[s][i] = state[s];
    activity[i] = result;
    active += static_cast<int>(result != 0);
    not_finite |= any_not_finite<Neuron>(channels, state, result);
  }
  return {active, not_finite};
}

/// The same for neurons of batch element `element`, whose parameters `settings` may replace.
template <class Neuron>
Tally update_run(const Neuron& neuron, const Settings<Neuron>& settings, Index element, const Run<Neuron>& run,
                 int count, const Site& site, float* activity) {
  const auto own = [&](int i) {
    Neuron set = neuron;
    settings.apply(set, element, site.neuron + i);
    return set;
  };
  if (settings.by_neuron) return update_run(own, run, count, site, activity);
  return update_run([same = own(0)](int /*i*/) -> const Neuron& { return same; }, run, count, site, activity);
}

}  // namespace gsyn::cpu
