#pragma once

#include <memory>

#include "compute/ops/kernel.hpp"
#include "compute/ops/update.hpp"

namespace gsyn::cuda {

/// Where an op has the operands of its neurons.
struct NeuronPlaces {
  std::size_t first_channel;
  std::size_t first_coefficient;
  std::size_t first_state;
  bool has_traces = false;  ///< after the states
};

/// An Update's neuron as one kernel takes it: the `Neuron` of operands.cuh, and the bytes of its NeuronOperands.
class NeuronForm {
 public:
  /// The channels that are absent in `io` are 0, apart from those that the kernel has `otherwise`.
  NeuronForm(const Update& op, const Binding& io, const NeuronPlaces& places,
             const std::vector<std::size_t>& otherwise = {});

  /// The kernel's number of one of the op's channels, or -1.
  int channel_of(std::size_t channel) const;
  /// The op's numbers of the kernel's channels and states.
  const std::vector<std::size_t>& channels() const { return channels_; }
  const std::vector<std::size_t>& states() const { return states_; }
  int state_count() const { return static_cast<int>(states_.size()); }
  int array_count(Coefficient::Scope scope) const;
  /// A bit for each of its channels that lies in memory, and for each of its states that has a trace.
  unsigned stored_channels() const { return stored_; }
  bool has_traces() const { return traced_ != 0; }
  /// Whether neurons whose numbers on the tile start a group of four do so in the layer too.
  bool keeps_fours() const;

  /// Further members of the `Neuron`.
  using Constants = std::vector<std::pair<const char*, int>>;
  std::string source(const Constants& constants = {}, const std::string& name = "Neuron") const;

  /// After `head`, as a struct of the two would have them.
  template <class Head>
  std::vector<std::byte> bytes(const Head& head, const Binding& io, const std::vector<float>& starts = {}) const {
    static_assert(sizeof(Head) % alignof(Sites) == 0);
    return bytes_after(std::as_bytes(std::span(&head, 1)), io, starts);
  }
  std::vector<std::byte> bytes_after(std::span<const std::byte> head, const Binding& io,
                                     const std::vector<float>& starts = {}) const;

 private:
  std::shared_ptr<const Update> op_;
  NeuronPlaces places_;
  // The op's numbers of what the kernel takes.
  std::vector<std::size_t> channels_;
  std::vector<std::size_t> states_;
  std::vector<std::size_t> arrays_;
  std::vector<std::size_t> coefficients_;
  unsigned stored_ = 0;
  std::uint64_t traced_ = 0;
};

}  // namespace gsyn::cuda
