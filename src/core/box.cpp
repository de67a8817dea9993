#include "core/box.hpp"

#include <algorithm>
#include <numeric>

namespace gsyn {
namespace {

constexpr Index slab_values = Index{1} << 20;

}  // namespace

Index Box::count() const { return std::accumulate(extent.begin(), extent.end(), Index{1}, std::multiplies()); }

Box Box::overlap(const Box& other) const {
  Box both = *this;
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    both.origin[axis] = std::max(origin[axis], other.origin[axis]);
    const Index end = std::min(origin[axis] + extent[axis], other.origin[axis] + other.extent[axis]);
    both.extent[axis] = std::max<Index>(end - both.origin[axis], 0);
  }
  return both;
}

Shard Shard::stacked(Index length, Index first, Index count) const {
  Shard shard = *this;
  shard.whole.insert(shard.whole.begin(), length);
  shard.box.origin.insert(shard.box.origin.begin(), first);
  shard.box.extent.insert(shard.box.extent.begin(), count);
  return shard;
}

void Shard::for_each_held(const Box& part, const std::function<void(Index, Index, Index)>& visit) const {
  const auto rows_of = [](Box cells) {
    cells.origin.back() = 0;
    cells.extent.back() = 1;
    return cells;
  };
  const Box rows = rows_of(box).overlap(rows_of(part));
  const auto numbers_within = [&](const Box& outer) {
    std::vector<Index> numbers;
    for_each_stretch(rows, rows_of(outer), [&numbers](Index first, Index length) {
      for (Index i = 0; i < length; ++i) numbers.push_back(first + i);
    });
    return numbers;
  };
  const std::vector<Index> in_part = numbers_within(part);
  const std::vector<Index> in_own = numbers_within(box);
  const Range wanted{part.origin.back(), part.origin.back() + part.extent.back()};
  const auto last = scattered->end() - 1;
  const auto later = std::ranges::upper_bound(scattered->begin(), last, wanted.begin, {}, &Stretch::number);
  for (std::size_t row = 0; row < in_own.size(); ++row) {
    for (auto own = later - (later != scattered->begin() ? 1 : 0); own != last && own->number < wanted.end; ++own) {
      const Index first = std::max(own->number, wanted.begin);
      const Index end = std::min(own->number + own[1].place - own->place, wanted.end);
      if (first < end)
        visit(in_part[row] * wanted.size() + first - wanted.begin,
              in_own[row] * box.extent.back() + own->place + first - own->number, end - first);
    }
  }
}

void for_each_stretch(const Box& part, const Box& within, const std::function<void(Index, Index)>& visit) {
  if (part.count() == 0) return;
  Index length = 1;
  for (std::size_t axis = part.extent.size(); axis-- > 0;) {
    length *= part.extent[axis];
    if (part.extent[axis] != within.extent[axis]) break;
  }
  for (Index done = 0, count = part.count(); done < count; done += length) {
    Index first = 0;
    Index stride = 1;
    Index rest = done;
    for (std::size_t axis = part.extent.size(); axis-- > 0;) {
      first += (part.origin[axis] - within.origin[axis] + rest % part.extent[axis]) * stride;
      rest /= part.extent[axis];
      stride *= within.extent[axis];
    }
    visit(first, length);
  }
}

void for_each_slab(const Extents& whole, const std::function<void(const Box&, Index)>& visit) {
  for_each_slab(whole, 0, Box::all_of(whole).count(), visit);
}

void for_each_slab(const Extents& whole, Index first, Index end, const std::function<void(const Box&, Index)>& visit) {
  while (first < end) {
    Box slab = Box::all_of(whole);
    Index rest = first;
    Index room = std::min(slab_values, end - first);
    for (std::size_t axis = whole.size(); axis-- > 0;) {
      slab.origin[axis] = rest % whole[axis];
      slab.extent[axis] = std::clamp<Index>(room, 1, whole[axis] - slab.origin[axis]);
      rest /= whole[axis];
      room = slab.origin[axis] == 0 ? room / whole[axis] : 0;
    }
    visit(slab, first);
    first += slab.count();
  }
}

float* copy_out(const Box& part, const Box& within, const float* from, float* to) {
  for_each_stretch(part, within, [&](Index first, Index length) { to = std::copy_n(from + first, length, to); });
  return to;
}

}  // namespace gsyn
