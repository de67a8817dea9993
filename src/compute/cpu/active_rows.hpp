#pragma once

#include <bit>
#include <numeric>
#include <vector>

#include "compute/ops/active_synapses.hpp"

namespace gsyn::cpu {

/// The synapses of one neuron that its activity of one step reaches now.
struct ActiveRow {
  Index age;
  Index neuron;
  Range links;
};

struct ActiveRows {
  std::vector<ActiveRow> rows;  ///< by age, and then by neuron
  Index links = 0;

  /// It lasts until this thread's next call.
  static const ActiveRows& of(const ActiveSynapses& active, Index element) {
    thread_local ActiveRows found;
    found.rows.clear();
    found.links = 0;
    for (Index rank = 0; rank < active.ages(); ++rank) {
      const Index age = active.age(rank);
      const std::uint32_t* own = active.history.flags(age, element);
      const bool unites = active.unites_batch && active.history.batch > 1;
      for (Index word = 0, words = active.history.words(); word < words; ++word) {
        for (std::uint32_t flags = unites ? active.flags(age, 0, word) : own[word]; flags != 0; flags &= flags - 1) {
          const Index neuron = word * ActivityHistory::word_bits + std::countr_zero(flags);
          found.rows.push_back({age, neuron, active.table.row(neuron)});
        }
      }
    }
    // The rows lie far apart, so those to come are fetched meanwhile.
    constexpr Index ahead = 8;
    const SynapseTable& table = active.table;
    for (Index i = 0; i < std::ssize(found.rows); ++i) {
      Range& links = found.rows[i].links;
      if (active.ages() > 1) {
        const Range later = found.rows[std::min(i + ahead, std::ssize(found.rows) - 1)].links;
        for (const Index link : {later.begin, std::midpoint(later.begin, later.end), later.end})
          __builtin_prefetch(table.link_delays() + link);
        links = active.links(found.rows[i].age, found.rows[i].neuron);
      }
      __builtin_prefetch(table.links() + links.begin);
      found.links += links.size();
    }
    std::erase_if(found.rows, [](const ActiveRow& row) { return row.links.size() == 0; });
    return found;
  }

  Index mean_links() const { return rows.empty() ? 1 : links / std::ssize(rows); }
};

}  // namespace gsyn::cpu
