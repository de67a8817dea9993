#include "ops/sparse.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace gsyn {
namespace {

constexpr Index word_bytes = sizeof(std::int32_t);

// The words before the links: the fan-in, the delays and the starts.
Index head_words(Index delay_count, Index sources) { return 1 + delay_count + sources * delay_count + 1; }

}  // namespace

SynapseList::SynapseList(std::vector<Entry> all) : entries(std::move(all)) {
  std::set<std::int32_t> distinct;
  for (const Entry& entry : entries) distinct.insert(entry.delay);
  delays.assign(distinct.begin(), distinct.end());
  if (delays.empty()) delays.push_back(0);
}

Index SynapseTable::bytes(const Sparse& op, Index sources) {
  return head_words(std::ssize(op.delays()), sources) * word_bytes + std::ssize(op.list->entries) * Index{sizeof(Link)};
}

SynapseTable SynapseTable::in(const std::byte* memory, Index delay_count, Index sources) {
  const auto* words = reinterpret_cast<const std::int32_t*>(memory);
  return {delay_count, words, words + 1, words + 1 + delay_count,
          reinterpret_cast<const Link*>(words + head_words(delay_count, sources))};
}

void SynapseTable::build(const Sparse& op, Index sources, Index targets, std::byte* memory) {
  const std::vector<std::int32_t> distinct = op.delays();
  const Index delay_count = std::ssize(distinct);
  auto* words = reinterpret_cast<std::int32_t*>(memory);
  std::int32_t* ends = std::ranges::copy(distinct, words + 1).out;
  const Index groups = sources * delay_count;
  auto* sorted = reinterpret_cast<Link*>(ends + groups + 1);
  const auto group_of = [&](const SynapseList::Entry& entry) {
    return entry.pre * delay_count + (std::ranges::lower_bound(distinct, entry.delay) - distinct.begin());
  };

  std::vector<std::int32_t> fan_ins(targets);
  std::fill_n(ends, groups + 1, 0);
  for (std::size_t i = 0; i < op.list->entries.size(); ++i) {
    ++ends[group_of(op.directed(i))];
    ++fan_ins[op.directed(i).post];
  }
  words[0] = std::ranges::max(fan_ins);
  std::partial_sum(ends, ends + groups + 1, ends);
  // Filling each group from its end turns the ends into starts, and keeps the list's order.
  for (std::size_t i = op.list->entries.size(); i-- > 0;)
    sorted[--ends[group_of(op.directed(i))]] = {op.directed(i).post, static_cast<std::int32_t>(i)};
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
