#include "runtime/ranks/collector.hpp"

#include <algorithm>
#include <utility>

namespace gsyn {

Collector::Collector(Group& group, Shard own) : group_(&group), own_(std::move(own)) {
  Extents corners = own_.box.origin;
  corners.insert(corners.end(), own_.box.extent.begin(), own_.box.extent.end());
  const std::vector<Extents> all = group.gather(own_.is_owner ? corners : Extents{});
  for (Index rank = 0; rank < std::ssize(all); ++rank) {
    const auto middle = all[rank].begin() + std::ssize(all[rank]) / 2;
    if (!all[rank].empty()) speakers_.emplace_back(rank, Box{{all[rank].begin(), middle}, {middle, all[rank].end()}});
  }
}

void Collector::stream(std::span<const float> values, const SlabVisitor& visit) const {
  if (group_->size() == 1) return visit({own_.box, 0, values});
  const auto piece = std::make_shared<std::vector<float>>();
  const auto message = [&piece](Index peer) {
    return std::array{Group::Message{peer, std::as_writable_bytes(std::span(*piece))}};
  };
  std::vector<float> assembled;
  for_each_slab(own_.whole, [&](const Box& slab, Index first) {
    const Box own = own_.box.overlap(slab);
    if (own_.is_owner && own.count() > 0) {
      piece->resize(own.count());
      copy_out(own, own_.box, values.data(), piece->data());
      if (!group_->is_root()) group_->post(message(0), {}, piece)->wait();
    }
    if (!group_->is_root()) return;
    assembled.assign(slab.count(), 0);
    for (const auto& [rank, box] : speakers_) {
      const Box part = box.overlap(slab);
      if (rank > 0 && part.count() > 0) {
        piece->resize(part.count());
        group_->post({}, message(rank), piece)->wait();
      }
      for_each_stretch(part, slab, [&, from = piece->data()](Index at, Index length) mutable {
        std::copy_n(std::exchange(from, from + length), length, &assembled[at]);
      });
    }
    visit({slab, first, assembled});
  });
}

}  // namespace gsyn
