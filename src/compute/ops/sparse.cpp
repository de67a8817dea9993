#include "compute/ops/sparse.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace gsyn {
namespace {

constexpr Index word_bytes = sizeof(std::int32_t);

// The words before the links: the fan-in, the delays and the starts.
Index head_words(Index delay_count, Index sources) { return 1 + delay_count + sources + 1; }

}  // namespace

SynapseList::SynapseList(std::vector<Entry> all) : entries(std::move(all)) {
  std::set<std::int32_t> distinct;
  for (const Entry& entry : entries) distinct.insert(entry.delay);
  delays.assign(distinct.begin(), distinct.end());
  if (delays.empty()) delays.push_back(0);
}

Index SynapseTable::bytes(const Sparse& op, Index sources) {
  const Index delay_count = std::ssize(op.delays());
  return head_words(delay_count, sources) * word_bytes +
         std::ssize(op.list->entries) * (Index{sizeof(Link)} + (delay_count > 1 ? word_bytes : 0));
}

SynapseTable SynapseTable::in(const std::byte* memory, Index delay_count, Index sources, Index synapses) {
  const auto* words = reinterpret_cast<const std::int32_t*>(memory);
  const auto* sorted = reinterpret_cast<const Link*>(words + head_words(delay_count, sources));
  return {delay_count, words,
          words + 1,   words + 1 + delay_count,
          sorted,      reinterpret_cast<const std::int32_t*>(sorted + synapses)};
}

void SynapseTable::build(const Sparse& op, Index sources, Index targets, std::byte* memory) {
  const std::vector<std::int32_t> distinct = op.delays();
  const std::size_t synapses = op.list->entries.size();
  auto* words = reinterpret_cast<std::int32_t*>(memory);
  std::int32_t* ends = std::ranges::copy(distinct, words + 1).out;
  auto* sorted = reinterpret_cast<Link*>(ends + sources + 1);

  std::vector<std::int32_t> fan_ins(targets);
  std::fill_n(ends, sources + 1, 0);
  for (std::size_t i = 0; i < synapses; ++i) {
    ++ends[op.directed(i).pre];
    ++fan_ins[op.directed(i).post];
  }
  words[0] = std::ranges::max(fan_ins);
  std::partial_sum(ends, ends + sources + 1, ends);
  // Filling each source's links from their end turns the ends into starts, and keeps the list's order.
  for (std::size_t i = synapses; i-- > 0;)
    sorted[--ends[op.directed(i).pre]] = {op.directed(i).post, static_cast<std::int32_t>(i)};
  if (distinct.size() == 1) return;

  const auto delay_of = [&op](const Link& link) { return op.directed(link.synapse).delay; };
  const auto earlier = [&](const Link& a, const Link& b) { return delay_of(a) < delay_of(b); };
  for (Index source = 0; source < sources; ++source)
    std::stable_sort(sorted + ends[source], sorted + ends[source + 1], earlier);
  std::transform(sorted, sorted + synapses, reinterpret_cast<std::int32_t*>(sorted + synapses), delay_of);
}

void add_sparse_route(
    KernelTable& table, const std::string& route,
    const std::function<Kernel(const Sparse&, const std::optional<Release>&, const Signature&)>& plan) {
  table.add<Sparse>(route, [plan](const Sparse& op, const Signature& signature) { return plan(op, {}, signature); });
  table.add<Released>(route, [plan](const Released& op, const Signature& signature) -> std::optional<Kernel> {
    if (!op.delivery.is<Sparse>()) return std::nullopt;
    return plan(op.delivery.as<Sparse>(), op.release, signature);
  });
}

}  // namespace gsyn
