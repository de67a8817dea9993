#pragma once

#include <optional>

#include "compute/ops/fused_operands.hpp"
#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn {

/// Takes a layer through a block of steps in one pass, with its state kept close to the arithmetic. It can start with
/// a delivery, whose result then never reaches memory, and end with max pooling of the spikes. With `channel_pooling`,
/// the layer only relays its first channel, and the neurons are those of the pooled layer.
///
/// Channels, states and traces are aligned and have no gaps. An activity that nothing needs is absent, but keeps its
/// layout. In `bits` and `added`, each cell starts a byte; see `goes_by_lines` for the exception.
struct FusedUpdate {
  static constexpr std::string_view name = "fused_update";
  static constexpr Index longest_block = 32;
  /// The pooling windows tile the layer. Their number of cells is a power of two, up to this.
  static constexpr Index largest_pool = 16;

  /// Each channel follows, and then the arrays of the coefficients. The delivery's result is added to its channel's
  /// value.
  enum Input : std::size_t { source, weights, bias, added, first_channel };
  /// Each state variable follows, and then a trace of each, which gets its value after every step.
  enum Output : std::size_t { activity, bits, monitor, pooled_activity, pooled_bits, pooled_monitor, first_state };

  /// Packed activity in the layer's shape, which is added to a channel last.
  struct Addend {
    std::size_t channel = 0;
    float gain = 1;
    Storage storage = Storage::bits;
  };

  /// Every window lies within the layer.
  struct ChannelPooling {
    bool takes_max = true;
    float gain = 1;
  };

  AnyOp update;
  std::optional<AnyOp> delivery{};
  std::size_t channel = 0;
  float gain = 1;  ///< of the delivery, before its bias
  std::optional<Addend> addend{};
  Spatial pool{1, 1, 1};
  std::optional<ChannelPooling> channel_pooling{};
  std::vector<float> starts{};  ///< to which the states return at the Binding's restarts
  Index sample_steps = 0;       ///< between those restarts, if they are regular

  Index pool_cells() const { return pool[0] * pool[1] * pool[2]; }

  /// Where nothing tells its cells apart, a whole line of them makes one row, which keeps every lane busy when features
  /// are few. Only a line of bits then has to start a byte.
  bool goes_by_lines(const Layout& own_bits) const {
    return !delivery && !addend && pool_cells() == 1 && (!own_bits.present() || has_lines(own_bits));
  }

  /// Gives nothing where the delivery's rows are not the layer's cells, or its groups split a byte of spikes. For a
  /// kernel that `takes_phases`, the rows of a strided transpose may have several cells.
  std::optional<ImplicitGemm> gemm(const Signature& signature, bool takes_phases = false) const {
    const Layout layer = Layout::nhwc(signature.outputs[activity].extent);
    const auto found = ImplicitGemm::of(*delivery, signature.inputs[source], layer, signature.storage);
    if (found && found->phases_of_cells())
      return takes_phases && pool_cells() == 1 && found->cell_columns() % 8 == 0 ? found : std::nullopt;
    if (!found || !found->in_place(layer) || found->rows.space() != layer.extent.space()) return std::nullopt;
    return found->groups == 1 || found->rows.f % 8 == 0 ? found : std::nullopt;
  }
};

/// The operands of a FusedUpdate other than the delivery's and the neurons' own.
inline FusedOperands fused_operands(const FusedUpdate& op, const Binding& io) {
  const auto outlet = [&io](std::size_t first) {
    return Outlet{io.output(first).buffer, io.output<std::uint8_t>(first + 1).buffer,
                  io.output<Monitor>(first + 2).data(), io.outputs[first].layout, io.outputs[first + 1].layout};
  };
  FusedOperands operands{.restarts = io.restarts,
                         .added = io.input<std::uint32_t>(FusedUpdate::added),
                         .own = outlet(FusedUpdate::activity),
                         .clock = io.clock};
  Outlet& own = operands.own;
  if (op.goes_by_lines(own.bit_layout)) {
    own.layout = as_lines(own.layout);
    own.bit_layout = as_lines(own.bit_layout);
  }
  operands.channels = Layout::nhwc(own.layout.extent);
  if (op.channel_pooling) {
    operands.relay = std::exchange(own, outlet(FusedUpdate::pooled_activity));
  } else {
    operands.pooled = outlet(FusedUpdate::pooled_activity);
  }
  operands.dense = Layout::nhwc(own.layout.extent);
  return operands;
}

}  // namespace gsyn
