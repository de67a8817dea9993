#include "compute/ops/sparse.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "compute/wiring/wiring.hpp"

namespace gsyn {
namespace {

template <class T>
T* writable(const T* address) {
  return const_cast<T*>(address);
}

// Threads have filled the row in any order.
void sort_row(const SynapseTable& table, Range row) {
  thread_local std::vector<std::pair<std::uint64_t, std::uint32_t>> keyed;
  keyed.clear();
  for (Index i = row.begin; i < row.end; ++i)
    keyed.emplace_back(table.delay_of(i) << 32U | table.links()[i].partner, table.links()[i].place);
  std::ranges::sort(keyed);
  for (Index i = row.begin; const auto& [key, place] : keyed) {
    if (table.delay_count > 1) writable(table.link_delays())[i] = static_cast<std::uint16_t>(key >> 32U);
    writable(table.links())[i++] = {static_cast<std::int32_t>(key), place};
  }
}

}  // namespace

Index Sparse::count() const { return wiring->count(); }

Range Sparse::delays() const {
  return transposed ? Range{0, 1} : Range{wiring->delays().front(), wiring->delays().back() + 1};
}

SynapseTable Sparse::table_by(bool post) const {
  return {std::ssize(wiring->delays()), post ? wiring->post_neurons() : wiring->pre_neurons(), count(),
          stretches ? std::ssize(*stretches) : 0};
}

ActiveSynapses Sparse::active_by(bool post, Index batch) const {
  const SynapseTable rows = table_by(post);
  return {rows, ActivityHistory::of({batch, 1, 1, 1, rows.rows}, post ? 0 : wiring->delays().back()), !post};
}

void Sparse::write_table_by(bool post, std::byte* memory) const {
  const SynapseTable own = table_by(post).at(memory);
  std::ranges::copy(wiring->delays(), writable(own.delays()));
  if (stretches) std::ranges::copy(*stretches, writable(own.stretches()));
  std::uint32_t* ends = writable(own.starts());
  std::fill_n(ends, own.rows + 1, 0);
  wiring->for_each_in_parallel([&](const ListedSynapse& s) { ++std::atomic_ref(ends[post ? s.post : s.pre]); });
  std::partial_sum(ends, ends + own.rows + 1, ends);
  // Filling each row from its end turns the ends into starts.
  wiring->for_each_in_parallel([&, view = wiring->view()](const ListedSynapse& s) {
    const std::uint32_t i = --std::atomic_ref(ends[post ? s.post : s.pre]);
    writable(own.links())[i] = {static_cast<std::int32_t>(post ? s.pre : s.post), static_cast<std::uint32_t>(s.place)};
    if (own.delay_count > 1) writable(own.link_delays())[i] = static_cast<std::uint16_t>(view.delay_of(s));
  });
#pragma omp parallel for schedule(dynamic, 64) if (own.synapses > 4096)
  for (Index row = 0; row < own.rows; ++row) sort_row(own, own.row(row));
  std::vector<std::uint32_t> fan_ins(post ? wiring->pre_neurons() : 0);
  for (Index i = 0; post && i < own.synapses; ++i) ++fan_ins[own.links()[i].partner];
  *writable(&own.fan_in()) = post ? std::ranges::max(fan_ins) : static_cast<std::uint32_t>(wiring->fan_in());
}

Dims extent_of(const ActivityHistory& history) {
  return {history.batch, 1, 1, 1, checked_count(std::array{history.slots, history.frame_values()})};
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
