#pragma once

// How the frames of a stream lie in memory.

#include "compiler/graph/graph.hpp"

namespace gsyn {

/// One frame of a data store.
struct FrameGeometry {
  Layout interior;
  Index bytes = 0;

  /// `stream` may be that of another tile than the graph's.
  FrameGeometry(const Graph& graph, ScanId scan, const Stream& stream, Storage storage);
};

/// The bits of an input's queue, with the axes of its layer.
Operand spikes_of(const Graph& graph, const Input& input);
/// A packed store's frames as plain words, for the ops that only move them.
Operand as_words(const Graph& graph, const Operand& packed);
/// The same with its cells, each of which must start a word.
Operand as_cells_of_words(const Operand& packed, Storage storage);

}  // namespace gsyn
