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
    const std::vector<Extents> places = take_own(slab, values, *piece);
    if (!group_->is_root()) return piece->empty() ? void() : group_->post(message(0), {}, piece)->wait();
    assembled.assign(slab.count(), 0);
    for (Index rank = 0; rank < std::ssize(places); ++rank) {
      const Extents& own = places[rank];
      if (rank > 0 && !own.empty()) {
        Index count = 0;
        for (std::size_t i = 1; i < own.size(); i += 2) count += own[i];
        piece->resize(count);
        group_->post({}, message(rank), piece)->wait();
      }
      const float* from = piece->data();
      for (std::size_t i = 0; i < own.size(); i += 2)
        std::copy_n(std::exchange(from, from + own[i + 1]), own[i + 1], &assembled[own[i]]);
    }
    visit({slab, first, assembled});
  });
}

std::vector<Extents> Collector::take_own(const Box& slab, std::span<const float> values,
                                         std::vector<float>& piece) const {
  piece.clear();
  if (own_.scattered) {
    Extents places;
    const auto take = [&](Index at, Index own, Index length) {
      places.insert(places.end(), {at, length});
      std::ranges::copy(values.subspan(own, length), std::back_inserter(piece));
    };
    if (own_.is_owner) own_.for_each_held(slab, take);
    return group_->gather(places);
  }
  if (const Box own = own_.box.overlap(slab); own_.is_owner) {
    piece.resize(own.count());
    copy_out(own, own_.box, values.data(), piece.data());
  }
  std::vector<Extents> places(group_->is_root() ? group_->size() : 0);
  for (const auto& [rank, box] : speakers_) {
    for_each_stretch(box.overlap(slab), slab, [&own = places[rank]](Index at, Index length) {
      own.insert(own.end(), {at, length});
    });
  }
  return places;
}

}  // namespace gsyn
