#include "runtime/engine/queues.hpp"

#include <algorithm>

namespace gsyn {

QueueMirror::QueueMirror(const Queue& queue, const Executor& executor, Backend& backend)
    : queue_(queue),
      backend_(&backend),
      device_(executor.address(*queue.first_slot.buffer)),
      host_(backend.allocate_staging(std::max<Index>(queue.bytes(), 1))) {}

std::span<float> QueueMirror::frame(Index number) const {
  return {reinterpret_cast<float*>(host_.get()) + number % queue_.slots * queue_.frame_values(),
          static_cast<std::size_t>(queue_.frame_values())};
}

template <class Copy>
void QueueMirror::for_each_stretch(Range frames, const Copy& copy) const {
  while (frames.size() > 0 && queue_.frame_values() > 0) {
    const Index slot = frames.begin % queue_.slots;
    const Index count = std::min(frames.size(), queue_.slots - slot);
    copy(float_bytes(slot * queue_.frame_values()), float_bytes(count * queue_.frame_values()));
    frames.begin += count;
  }
}

void QueueMirror::upload(Range frames) const {
  for_each_stretch(frames, [this](Index at, Index bytes) { backend_->upload(device_ + at, host_.get() + at, bytes); });
}

void QueueMirror::download(Range frames) const {
  for_each_stretch(frames,
                   [this](Index at, Index bytes) { backend_->download(host_.get() + at, device_ + at, bytes); });
}

Feed::Feed(const Model& model, std::size_t layer, QueueMirror mirror)
    : schedule_(model.layers[layer].dynamics.source->stream.schedule),
      part_{model.elements(), model.shard_of(layer, model.layers[layer].tiles.partition)},
      mirror_(std::move(mirror)) {
  Shard& tile = part_.tile;
  tile.whole[0] = tile.box.extent[0] = 1;
  tile.box.origin[0] = 0;
  const Source& source = *model.layers[layer].dynamics.source;
  if (mirror_.of_spikes()) {
    read_spikes_ = source.open_spikes(part_, *source.spike_height);
  } else {
    read_values_ = source.open(part_);
  }
}

template <class Word>
void Feed::fill(const FrameReader<Word>& read, Index element_words, Range frames) const {
  std::vector<DueFrame<Word>> due;
  due.reserve(frames.size());
  for (Index number = frames.begin; number < frames.end; ++number) {
    const std::span<float> frame = mirror_.frame(number);
    const Index step = mirror_.step_of(number);
    std::ranges::fill(frame.subspan(element_words * part_.live(schedule_, step).size()), 0.0F);
    due.push_back({step, reinterpret_cast<Word*>(frame.data())});
  }
  read(due);
}

void Feed::fill(Range frames) const {
  if (frames.size() <= 0) return;
  const Index neurons = part_.tile.box.count();
  if (read_spikes_) {
    fill(read_spikes_, spike_words(neurons), frames);
  } else {
    fill(read_values_, neurons, frames);
  }
}

void Feed::supply(Range& steps, bool starts_run, std::string& failure) {
  Range frames = mirror_.frames(steps);
  if (starts_run && mirror_.step_of(frames.begin) > steps.begin) --frames.begin;
  try {
    fill(frames);
  } catch (const InputError&) {
    // The run goes on up to the first frame at fault.
    Index number = frames.begin;
    try {
      for (; number < frames.end; ++number) fill({number, number + 1});
    } catch (const InputError& error) {
      failure = error.what();
      steps.end = std::max(mirror_.step_of(number), steps.begin);
      frames.end = number;
    }
  }
  mirror_.upload(frames);
}

}  // namespace gsyn
