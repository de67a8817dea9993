#pragma once

#include "compute/ops/copy_features.hpp"
#include "compute/ops/packed_groups.hpp"

namespace gsyn {

/// The whole step of a layer that concatenates features of packed activity. Inputs: that of each part. Outputs: the
/// layer's packed activity, which is 0 where no part goes, and its Monitor.
struct JoinSpikes {
  static constexpr std::string_view name = "join_spikes";
  /// So many fit among the arguments of a GPU kernel.
  static constexpr std::size_t most_parts = 40;

  struct Part {
    CopyFeatures features;
    Storage storage = Storage::bits;
  };

  std::vector<Part> parts;  ///< no two write the same feature
  Storage storage = Storage::bits;

  class Body;
};

class JoinSpikes::Body {
 public:
  Body(const JoinSpikes& op, const Binding& io) : count_(static_cast<int>(op.parts.size())), out_(op.storage, io) {
    for (int i = 0; i < count_; ++i) {
      const auto& [features, storage] = op.parts[i];
      const View<const std::uint32_t> in = io.input<std::uint32_t>(i);
      sources_[i] = {{in.buffer, storage}, in.stride().n,
                     in.stride().space(),  in.layout.offset + features.from - features.to,
                     in.layout.frame,      {features.to, features.to + features.count}};
    }
    std::ranges::sort(std::span(sources_).first(count_), {}, [](const Source& each) { return each.written.begin; });
  }

  Dims groups() const { return out_.groups(); }

  /// Does one group for these steps. Returns how many of its updates count as active.
  GSYN_HOST_DEVICE int operator()(Dims at, Range steps) const {
    at.f *= packed_group;
    Range parts{0, 0};
    while (parts.begin < count_ && sources_[parts.begin].written.end <= at.f) ++parts.begin;
    for (parts.end = parts.begin; parts.end < count_ && sources_[parts.end].written.begin < at.f + packed_group;)
      ++parts.end;
    const auto counts = [&](Index step) {
      GroupCounts joined;
      GSYN_UNROLL
      for (std::size_t i = 0; i != joined.words.size(); ++i)
        joined.words[i] = word<Storage::counts>(parts, at, at.f + 8 * static_cast<Index>(i), step);
      return joined;
    };
    return out_.write(
        at, steps, [&](Index step) { return word<Storage::bits>(parts, at, at.f, step); }, counts);
  }

 private:
  struct Source {
    PackedReader reader;
    Index sample_stride = 0;
    Spatial stride{};
    Index offset = 0;  ///< of what would go to the output's first feature
    Index frame = 0;
    Range written;
  };

  // The features of a cell from `first` on, as many as fill a word.
  template <Storage Written>
  GSYN_HOST_DEVICE std::uint32_t word(Range parts, const Dims& at, Index first, Index step) const {
    constexpr auto width = static_cast<int>(element_bits(Written));
    std::uint32_t joined = 0;
    for (Index i = parts.begin; i < parts.end; ++i) {
      const Source& source = sources_[i];
      const Range own{std::max(source.written.begin, first), std::min(source.written.end, first + 32 / width)};
      if (own.begin >= own.end) continue;
      const Index place = source.offset + step * source.frame + at.n * source.sample_stride + at.z * source.stride[0] +
                          at.y * source.stride[1] + at.x * source.stride[2] + own.begin;
      const std::uint32_t read = Written == Storage::bits ? source.reader.bits(place) : source.reader.counts(place);
      joined |= (read & low_bits(width * static_cast<int>(own.size()))) << width * (own.begin - first);
    }
    return joined;
  }

  std::array<Source, most_parts> sources_{};
  int count_;
  GroupWriter out_;
};

}  // namespace gsyn
