#pragma once

#include <atomic>

#include "compute/cpu/neurons/random_blocks.hpp"
#include "compute/ops/kernel.hpp"
#include "compute/ops/monitor.hpp"
#include "compute/ops/update.hpp"

namespace gsyn::cpu {

/// The code of an Update: built into gsyn, compiled now, or else interpreted. All three give the same bits.
class NeuronCode {
 public:
  explicit NeuronCode(Update op) : op_(std::move(op)) {}

  /// Makes the kernel launch with this code. Nothing is compiled until the kernel is prepared or launched.
  static void attach(Kernel& kernel, const Update& op,
                     const std::function<void(const NeuronCode&, const Binding&)>& launch);

  /// Where the neurons are most of the work, it pays to compile even a built-in step for what the layer leaves of it.
  void prepare(bool prefers_own_code = false);

  const Update& op() const { return op_; }
  /// The time that a neuron takes, where the simplest take 1.
  Index weight() const { return weight_; }
  bool draws() const { return draws_; }
  /// Whether any coefficient has an array.
  bool varies() const { return !varying_.empty(); }

 private:
  friend class Neurons;

  Update op_;
  Index weight_ = 1;
  bool draws_ = false;
  bool reads_site_ = false;
  unsigned (*built_in_)(const Run&, int lanes) = nullptr;  // spares a call
  std::function<unsigned(const Run&, int lanes)> step_;
  std::vector<std::size_t> varying_;  // the coefficients with arrays
  std::vector<Run::Values> uniform_;  // a run of each of the others
};

/// One thread's way to update runs of a layer's neurons. Those that a thread has at once share their coefficients.
class Neurons {
 public:
  static constexpr std::size_t most_operands = 80;

  /// The arrays of the coefficients are the inputs from `first_coefficient` on. `extent` is the layer's.
  Neurons(const NeuronCode& code, const Binding& io, std::size_t first_coefficient, const Dims& extent);

  /// Set these for each run. A null channel is silent.
  std::span<const float*> channels() { return {channels_.data(), channel_count_}; }
  std::span<float*> states() { return {states_.data(), state_count_}; }

  /// Of up to Run::longest neurons in one row, from this one within the tile.
  void update(const Clock& clock, Index element, Index neuron, int count, float* activity, Monitor& monitor) {
    load_coefficients(element, neuron, count, 0);
    update_loaded(clock, element, neuron, count, activity, monitor);
  }

  /// Gives the values of these neurons of one row to those of a run, from its place `at` on.
  void load_coefficients(Index element, Index neuron, int count, int at) {
    if (!code_.varying_.empty()) load_varying(element, neuron, count, at);
  }

  /// Likewise for a run whose coefficients are loaded.
  void update_loaded(const Clock& clock, Index element, Index neuron, int count, float* activity, Monitor& monitor) {
    static constexpr std::array<float, Run::longest> silence{};
    for (const float*& channel : channels()) channel = channel == nullptr ? silence.data() : channel;
    for (std::size_t s = 0; maths::flushes_before(clock.sample_step) && s < state_count_; ++s) {
      float* state = states_[s];
      for (int i = 0; i < count; ++i) state[i] = maths::flushed(state[i]);
    }
    const Sites& sites = code_.op_.sites;
    Run run{channels_.data(), states_.data(), coefficients_, activity, count, {}, draw_blocks};
    if (code_.reads_site_) run.site = sites.at(clock, element, sites.numbers(neuron));
    const unsigned flags = code_.built_in_ != nullptr ? code_.built_in_(run, lanes_) : code_.step_(run, lanes_);
    if (flags != 0) report(flags, clock.step, monitor);
  }

  /// Takes the flags of a Run.
  static void report(unsigned flags, Index step, Monitor& monitor);

 private:
  void load_varying(Index element, Index neuron, int count, int at);

  const NeuronCode& code_;
  std::span<const View<const void>> arrays_;
  Index line_;
  int lanes_;
  std::size_t channel_count_;
  std::size_t state_count_;
  std::array<const float*, most_operands> channels_;
  std::array<float*, most_operands> states_;
  const float* coefficients_;
  float* own_coefficients_ = nullptr;  // the same, where some vary
};

inline Index count_active(const float* activity, Index count) {
  int active = 0;
  for (Index i = 0; i < count; ++i) active += static_cast<int>(activity[i] != 0);
  return active;
}

}  // namespace gsyn::cpu
