#include "types/inputs/array_reader.hpp"

#include "types/inputs/decoding_ahead.hpp"

namespace gsyn {
namespace {

constexpr Index stretch_values = Index{1} << 21;
constexpr Index values_for_a_thread = Index{1} << 16;

}  // namespace

ArrayReader::ArrayReader(const std::filesystem::path& path, const Source& source, const Shape& shape,
                         bool features_first, InputNorm norm, SamplePart part)
    : stream_(source.stream),
      frame_steps_(source.frame_steps),
      frames_(stream_.schedule.hold / frame_steps_),
      shape_(shape),
      reorders_(features_first && shape.cells() > 1 && shape.features > 1),
      norm_(norm),
      part_(std::move(part)),
      stretch_frames_(std::clamp<Index>(stretch_values / stream_.schedule.batch / shape.neurons(), 1, frames_)) {
  const Index elements = std::max<Index>(part_.elements.size(), 1);
  if (stretch_frames_ > 1) stretch_.resize(stretch_frames_ * elements * part_.tile.box.count());
  const Index useful = std::min(elements, ceil_div(stretch_frames_ * elements * shape.neurons(), values_for_a_thread));
  // Where nothing else is done, the values are scaled before they are rounded.
  const double scale = norm.kind == InputNorm::Kind::none ? norm.scale : 1;
  if (frames_ == 1) {
    lanes_.push_back({SampleFile(path, scale)});
    return;
  }
  // Only a .npy file holds sequences.
  const NpyReader shared(path, scale);
  while (std::ssize(lanes_) < std::min(useful, decoding_threads())) lanes_.push_back({SampleFile(shared)});
}

void ArrayReader::decode(Lane& lane, Index first_frame, Index count, float* out, Index stride) const {
  const Index neurons = shape_.neurons();
  const bool in_place = !reorders_ && part_.is_whole() && (count == 1 || stride == neurons);
  if (!in_place) lane.stored.resize(count * neurons);
  float* frame = in_place ? out : lane.stored.data();
  lane.file.read_values(first_frame * neurons, count * neurons, frame);
  lane.fits = lane.fits && !lane.file.overflowed();
  for (Index i = 0; i < count; ++i, frame += neurons) {
    if (norm_.kind != InputNorm::Kind::none && !norm_.apply({frame, frame + neurons})) lane.fits = false;
    if (reorders_) {
      lane.reordered.resize(neurons);
      float* to = lane.reordered.data();
      for (Index cell = 0, cells = shape_.cells(); cell < cells; ++cell) {
        for (Index place = cell; place < neurons; place += cells) *to++ = frame[place];
      }
    }
    if (!in_place) part_.crop(reorders_ ? lane.reordered.data() : frame, out + i * stride);
  }
}

void ArrayReader::read_stretch(Index step, Index count, float* out) {
  const Range live = part_.live(stream_.schedule, step);
  const Index tile = part_.tile.box.count();
  const Index together = frames_ == 1 && !stream_.shuffle && part_.is_whole() ? live.size() : 1;
  const auto lanes = static_cast<int>(lanes_.size());
#pragma omp parallel for if (lanes > 1)
  for (int i = 0; i < lanes; ++i) {
    try {
      for (Index element = live.size() * i / lanes; element < live.size() * (i + 1) / lanes; element += together) {
        const Index first = stream_.sample(step, live.begin + element) * frames_ + step / frame_steps_ % frames_;
        decode(lanes_[i], first, together * count, out + element * tile, frames_ == 1 ? tile : live.size() * tile);
      }
    } catch (...) {
      lanes_[i].error = std::current_exception();
    }
  }
  for (Lane& lane : lanes_) {
    if (lane.error) std::rethrow_exception(std::exchange(lane.error, nullptr));
  }
}

bool ArrayReader::read(Index step, float* out) {
  if (stretch_frames_ == 1) {
    read_stretch(step, 1, out);
  } else {
    const Index frame = step / frame_steps_;
    if (frame < held_.begin || frame >= held_.end) {
      const Index count = std::min(stretch_frames_, frames_ - frame % frames_);
      held_ = {};
      read_stretch(step, count, stretch_.data());
      held_ = {frame, frame + count};
    }
    const Index values = part_.live(stream_.schedule, step).size() * part_.tile.box.count();
    std::copy_n(stretch_.data() + (frame - held_.begin) * values, values, out);
  }
  return std::ranges::all_of(lanes_, &Lane::fits);
}

}  // namespace gsyn
