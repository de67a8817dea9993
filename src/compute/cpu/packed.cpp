#include "compute/ops/packed.hpp"

#include <atomic>

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/ops/count_spikes.hpp"
#include "compute/ops/join_spikes.hpp"

namespace gsyn::cpu {
namespace {

// Calls body(step, first position) for each line of cells of a block.
template <class Body>
void for_each_line(const Dims& extent, Index steps, Index cost, const Body& body) {
  const Dims lines{steps, extent.n, extent.z, extent.y, 1};
  parallel_for(lines.count(), extent.x * extent.f * cost, [&, lanes = vector_lanes()](Index line) {
    const Dims at = unravel(line, lines);
    with_vectors(lanes, [&](auto /*lanes*/) { body(at.n, Dims{at.z, at.y, at.x, 0, 0}); });
  });
}

template <class Body>
void write_groups(const Body& body, Index taps, const Binding& io) {
  const Dims groups = body.groups();
  const std::atomic_ref total(io.output<Monitor>(1).data()->active);
  // These steps share the work of finding a group's cells, and their lines of the cache still fit it.
  constexpr Index together = 8;
  const Index cost = together * packed_group * taps;
  for_each_line(groups, ceil_div(io.steps, together), cost, [&](Index turn, Dims at) {
    const Range steps{turn * together, std::min((turn + 1) * together, io.steps)};
    std::uint64_t active = 0;
    for (; at.x < groups.x; ++at.x) {
      for (at.f = 0; at.f < groups.f; ++at.f) active += body(at, steps);
    }
    total.fetch_add(active, std::memory_order_relaxed);
  });
}

void count_spikes(const CountSpikes& op, const Binding& io, Blend /*blend*/) {
  if (op.is_cellwise()) return write_groups(CountSpikes::Body<true>(op, io), 1, io);
  write_groups(CountSpikes::Body<false>(op, io), op.terms[0].window.taps(), io);
}

void join_spikes(const JoinSpikes& op, const Binding& io, Blend /*blend*/) {
  write_groups(JoinSpikes::Body(op, io), 1, io);
}

// A word at a time, which the compiler turns into vectors.
void unpack_bits(const View<const std::uint32_t>& in, const View<float>& out, Index steps, float spike,
                 BlendIn<float> blend) {
  const Dims& extent = out.extent();
  for_each_line(extent, steps, 1, [&, spike, blend](Index step, Dims at) {
    const Layout from = in.layout.at_step(step);
    const View<float> to = out.at_step(step);
    for (; at.x < extent.x; ++at.x) {
      for (at.f = 0; at.f < extent.f; at.f += packed_group) {
        const std::uint32_t word = PackedReader{in.buffer}.bits(from.at(at));
        const auto count = static_cast<int>(std::min(packed_group, extent.f - at.f));
        float* target = &to[at];
        for (int i = 0; i < count; ++i) blend.store(target[i], (word >> i & 1U) != 0 ? spike : 0.0F);
      }
    }
  });
}

void pool_packed(const PoolPacked& op, const Binding& io, BlendIn<float> blend) {
  constexpr int width = 8;
  View<const std::uint32_t> in = io.input<std::uint32_t>(0);
  View<float> out = io.output(0);
  op.join_lines(in.layout, out.layout);
  if (op.pool.window == Window{} && op.type.packing() == Storage::bits)
    return unpack_bits(in, out, io.steps, op.type.value_of(1), blend);
  const Dims& extent = out.extent();
  for_each_line(extent, io.steps, op.pool.window.taps(), [&](Index step, Dims at) {
    const View<const std::uint32_t> from = in.at_step(step);
    const View<float> to = out.at_step(step);
    for (; at.x < extent.x; ++at.x) {
      for (at.f = 0; at.f < extent.f; at.f += width) {
        const std::array<float, width> values = op.at<width>(from, at);
        float* target = &to[at];
        for (Index i = 0; i < std::min<Index>(width, extent.f - at.f); ++i) blend.store(target[i], values[i]);
      }
    }
  });
}

}  // namespace

void add_packed_kernels(KernelTable& table) {
  table.add_blocked<CountSpikes>(reference_route, count_spikes);
  table.add_blocked<JoinSpikes>(reference_route, join_spikes);
  table.add_blocked<PoolPacked>(reference_route, pool_packed);
}

}  // namespace gsyn::cpu
