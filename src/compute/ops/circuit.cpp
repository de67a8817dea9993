#include "compute/ops/circuit.hpp"

#include <algorithm>
#include <numeric>

namespace gsyn {
namespace {

Index links_offset(const Circuit& circuit) {
  return round_up((circuit.parts * circuit.rows() + 1) * Index{sizeof(Index)} + float_bytes(circuit.sums()), 16);
}

}  // namespace

Index Circuit::sums() const { return members.back().first_sum + std::ssize(members.back().channels); }

Index Circuit::synapses() const {
  return std::transform_reduce(projections.begin(), projections.end(), Index{0}, std::plus(),
                               [](const Projection& each) { return each.wiring->count(); });
}

Index Circuit::groups() const {
  return std::max<Index>(members.back().first_group + (members.back().update ? members.back().groups() : 0), 1);
}

Index Circuit::table_bytes() const { return links_offset(*this) + synapses() * Index{sizeof(CircuitMemory::Link)}; }

CircuitMemory Circuit::memory_in(const Binding& io) const {
  CircuitMemory memory = shape;
  const std::byte* bytes = io.output<std::byte>(table).buffer;
  memory.ring = io.output<std::int64_t>(ring).buffer;
  memory.history = io.output<std::uint32_t>(history).buffer;
  memory.starts = reinterpret_cast<const Index*>(bytes);
  memory.units = reinterpret_cast<const float*>(memory.starts + parts * rows() + 1);
  memory.links = reinterpret_cast<const CircuitMemory::Link*>(bytes + links_offset(*this));
  return memory;
}

// No sum can pass 2^62 units, even if all its synapses deliver in one step.
std::vector<float> Circuit::units_for(std::span<const float> largest) const {
  std::vector<double> bounds(sums());
  for (std::size_t i = 0; i < projections.size(); ++i) {
    const Projection& own = projections[i];
    const double size = std::max(largest[i], own.bound ? own.bound() : 0);
    bounds[members[own.post].first_sum + own.sum] +=
        size * std::abs(own.scale) * static_cast<double>(own.wiring->fan_in());
  }
  std::vector<float> units(bounds.size());
  std::ranges::transform(bounds, units.begin(), [](double bound) {
    if (!std::isfinite(bound)) return std::numeric_limits<float>::quiet_NaN();
    return bound == 0 ? 1 : std::ldexp(1.0F, std::clamp(std::ilogb(bound) - 61, -126, 127));
  });
  return units;
}

LinkMaker LinkMaker::of(const Circuit& circuit, std::size_t projection, const float* weights,
                        std::span<const float> units) {
  const Circuit::Projection& own = circuit.projections[projection];
  const Circuit::Member& pre = circuit.members[own.pre];
  const Circuit::Member& post = circuit.members[own.post];
  return {{},
          pre.flags.empty() ? nullptr : pre.flags.data(),
          pre.words.begin * CircuitMemory::word_bits,
          static_cast<std::uint32_t>(own.lag * circuit.shape.cells + post.first_cell + own.sum * post.padded_neurons()),
          circuit.shape.cells,
          weights,
          own.drawn.value_or(Distribution{}),
          own.scale,
          units.empty() ? 1 : units[post.first_sum + own.sum]};
}

bool CircuitTable::has_weights(const Binding& io) {
  return std::any_of(io.inputs.begin() + 1, io.inputs.end(),
                     [](const auto& weights) { return weights.buffer != nullptr; });
}

std::vector<CircuitSteps::Places> CircuitSteps::places() const {
  std::vector<Places> all;
  Places next;
  for (const Circuit::Member& member : std::span(circuit->members).subspan(members.begin, members.size())) {
    all.push_back(next);
    next.input += member.update ? member.update->general->channel_count + member.update->coefficients.size() : 1;
    if (member.update) next.output += Update::first_state + 2 * member.update->general->state_count();
  }
  return all;
}

std::vector<CircuitSteps::Round> CircuitSteps::rounds(Index steps) const {
  Range sources{members.end, members.end};
  while (sources.begin > members.begin && !circuit->members[sources.begin - 1].update) --sources.begin;
  const auto round_from = [&](Index first) { return Range{first, std::min(first + circuit->round_steps, steps)}; };
  std::vector<Round> all;
  if (sources.size() > 0) all.push_back({{sources.begin, sources.begin}, {}, sources, round_from(0)});
  for (Index first = 0; first < steps; first += circuit->round_steps) {
    for (Range level{0, members.begin}; level.end < sources.begin;) {
      level = {level.end, level.end};
      while (level.end < sources.begin && circuit->members[level.end].level == circuit->members[level.begin].level)
        ++level.end;
      const Range ahead = round_from(first + circuit->round_steps);
      const bool has_sources = level.end == sources.begin && ahead.size() > 0;
      all.push_back({level, round_from(first), has_sources ? sources : Range{level.end, level.end}, ahead});
    }
  }
  return all;
}

}  // namespace gsyn
