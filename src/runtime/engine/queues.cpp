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
  read_ = model.layers[layer].dynamics.source->open(part_);
}

void Feed::supply(Range& steps, bool starts_run, std::string& failure) {
  Range frames = mirror_.frames(steps);
  if (starts_run && mirror_.step_of(frames.begin) > steps.begin) --frames.begin;
  for (Index number = frames.begin; number < frames.end; ++number) {
    const std::span<float> frame = mirror_.frame(number);
    const Index step = mirror_.step_of(number);
    try {
      read_(step, frame.data());
    } catch (const InputError& error) {
      failure = error.what();
      steps.end = std::max(step, steps.begin);
      frames.end = number;
      break;
    }
    std::fill(frame.begin() + part_.tile.box.count() * part_.live(schedule_, step).size(), frame.end(), 0.0F);
  }
  mirror_.upload(frames);
}

}  // namespace gsyn
