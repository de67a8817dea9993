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
      const CopyFeatures& features = op.parts[i].features;
      const View<const std::uint32_t> in = io.input<std::uint32_t>(i);
      sources_[i] = {{in.buffer, op.parts[i].storage},
                     in.stride().n,
                     in.stride().space(),
                     in.layout.offset + features.from - features.to,
                     in.layout.frame,
                     {features.to, features.to + features.count}};
    }
    std::ranges::sort(std::span(sources_).first(count_), {}, [](const Source& each) { return each.written.begin; });
  }

  Dims groups() const { return out_.groups(); }

  /// Does one group for these steps. Returns how many of its updates count as active.
  GSYN_HOST_DEVICE int operator()(Dims at, Range steps) const {
    at.f *= packed_group;
    Range within{0, 0};
    while (within.begin < count_ && sources_[within.begin].written.end <= at.f) ++within.begin;
    for (within.end = within.begin; within.end < count_ && sources_[within.end].written.begin < at.f + packed_group;)
      ++within.end;
    // Two parts fill most words of bits, and their places then serve every step.
    const Piece first = piece(within.begin, at, at.f, Storage::bits);
    const Piece second = piece(within.begin + 1, at, at.f, Storage::bits);
    const auto bits = [&](Index step) {
      std::uint32_t joined = first.bits(step) | second.bits(step);
      for (Index i = within.begin + 2; i < within.end; ++i) joined |= piece(i, at, at.f, Storage::bits).bits(step);
      return joined;
    };
    const auto counts = [&](Index step) {
      GroupCounts joined;
      for (Index i = within.begin; i < within.end; ++i) {
        GSYN_UNROLL
        for (std::size_t k = 0; k != joined.words.size(); ++k)
          joined.words[k] |= piece(i, at, at.f + 8 * static_cast<Index>(k), Storage::counts).counts(step);
      }
      return joined;
    };
    return out_.write(at, steps, bits, counts);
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

  /// What one part gives to one word.
  struct Piece {
    PackedReader reader;
    Index place = 0;
    Index frame = 0;
    std::uint32_t mask = 0;
    int shift = 0;

    GSYN_HOST_DEVICE std::uint32_t bits(Index step) const {
      return mask == 0 ? 0 : (reader.bits(place + step * frame) & mask) << shift;
    }
    GSYN_HOST_DEVICE std::uint32_t counts(Index step) const {
      return mask == 0 ? 0 : (reader.counts(place + step * frame) & mask) << shift;
    }
  };

  // For the word of a cell that starts with the feature `first`.
  GSYN_HOST_DEVICE Piece piece(Index part, const Dims& at, Index first, Storage written) const {
    if (part >= count_) return {};
    const int width = written == Storage::bits ? 1 : 4;
    const Source& source = sources_[part];
    const Range own{std::max(source.written.begin, first), std::min(source.written.end, first + 32 / width)};
    if (own.begin >= own.end) return {};
    const Index cell =
        at.n * source.sample_stride + at.z * source.stride[0] + at.y * source.stride[1] + at.x * source.stride[2];
    return {source.reader, source.offset + cell + own.begin, source.frame,
            low_bits(width * static_cast<int>(own.size())), width * static_cast<int>(own.begin - first)};
  }

  std::array<Source, most_parts> sources_{};
  int count_;
  GroupWriter out_;
};

}  // namespace gsyn
