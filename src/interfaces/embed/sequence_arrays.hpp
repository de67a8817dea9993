#pragma once

// The ends of a call on sequences: the host's arrays as an input layer's source, and as a probe's sink.

#include "core/shape.hpp"
#include "files/formats/memory_file.hpp"
#include "gsyn/simulation.hpp"
#include "model/sink.hpp"

namespace gsyn::embed {

/// Where the frames of a host's array lie, in the array and in the run.
struct Placement {
  Index frames = 0;
  Index samples = 0;
  bool batch_first = false;
  Index batch = 1;
  /// Set where one batch goes on from this frame of the run. Otherwise each batch of samples follows the one before.
  std::optional<Index> first_frame{};

  /// The frame of the array that a batch element has at a frame of the run, if any.
  std::optional<Index> find(Index run_frame, Index element) const;
};

/// Whether they are all 0 or 1. Throws InputError for a value that is not finite, or with `must_be_spikes` not one.
bool has_only_spikes(const std::string& subject, const Sequences& values, bool must_be_spikes);

/// A .npy file of [samples, frames, …shape], of booleans or floats. It has zeros where the host's array has nothing.
class SequenceSource {
 public:
  SequenceSource(const Extents& shape, bool of_spikes);

  const std::filesystem::path& path() const { return file_.path(); }
  /// They must last while the run reads them.
  void show(const Sequences& values, const Placement& placement);

 private:
  void read(Index offset, std::span<std::byte> into) const;
  template <class Item>
  void read_items(Index first, std::span<Item> into) const;

  std::string header_;
  Index sample_frames_;
  Index neurons_;
  bool of_spikes_;
  MemoryFile file_;
  std::variant<const float*, const std::uint8_t*> data_;
  Placement placement_;
};

/// Where the frames of a watch on a whole layer go.
struct SequenceTarget {
  Shape shape;
  bool features_first = false;
  float* data = nullptr;
  Placement placement{};
};

/// The target must outlast it.
std::unique_ptr<Sink> sink_into(const SequenceTarget& target);

}  // namespace gsyn::embed
