#include "compiler/graph/stores.hpp"

namespace gsyn {
namespace {

PackedStore::Alignment alignment_of(const Graph& graph, ScanId i, Storage storage) {
  const Stream& stream = graph.streams[i];
  // A halo is filled word by word.
  if (storage == Storage::counts || stream.border.copies_cells()) return PackedStore::Alignment::cell_words;
  // Few features are then read in long runs, but no kernel that goes cell by cell can write them.
  const Scan& scan = graph.scans[i];
  const auto may_fuse = [&](DeliverId id) { return scan.relays || graph.delivers[id].weights.buffer; };
  const bool has_lines =
      std::ranges::none_of(scan.incoming, may_fuse) && !scan.pooling && !scan.fused_into && stream.tiles.cut.none();
  return has_lines ? PackedStore::Alignment::line_bytes : PackedStore::Alignment::cell_bytes;
}

}  // namespace

FrameGeometry::FrameGeometry(const Graph& graph, ScanId scan, const Stream& stream, Storage storage) {
  if (is_packed(storage)) {
    const PackedStore store(stream.extent, stream.halo, alignment_of(graph, scan, storage));
    interior = store.interior;
    // Bits are read two words at a time.
    interior.frame = round_up(store.elements + packed_group, frame_alignment);
  } else {
    const DataStore store(stream.extent, stream.halo);
    interior = store.interior();
    interior.frame = round_up(store.elements(), frame_alignment);
  }
  bytes = checked_count(std::array{interior.frame / 8, element_bits(storage)});
}

Operand spikes_of(const Graph& graph, const Input& input) {
  Layout bits = Layout::nhwc(graph.streams[input.scan].extent);
  bits.stride.n = input.spikes.layout.stride.n * packed_group;
  bits.frame = input.spikes.layout.frame * packed_group;
  return input.spikes.with(bits);
}

Operand as_words(const Graph& graph, const Operand& packed) {
  Layout words = Layout::flat(graph.buffers[*packed.buffer].frame_bytes / float_bytes(1));
  words.frame = words.extent.f;
  return packed.with(words);
}

Operand as_cells_of_words(const Operand& packed, Storage storage) {
  const Index per_word = 32 / element_bits(storage);
  const Layout& own = packed.layout;
  const Dims stride{own.stride.n / per_word, own.stride.z / per_word, own.stride.y / per_word, own.stride.x / per_word,
                    1};
  return packed.with(
      {Dims::of(own.extent.n, own.extent.space(), stride.x), stride, own.offset / per_word, own.frame / per_word});
}

}  // namespace gsyn
