#include "engine/queues.hpp"

#include <algorithm>

namespace gsyn {

QueueMirror::QueueMirror(const Queue& queue, const Executor& executor, Backend& backend)
    : queue_(queue),
      backend_(&backend),
      device_(executor.address(*queue.first_slot.buffer)),
      host_(backend.allocate_staging(queue.bytes())) {}

std::span<float> QueueMirror::frame(Index number) const {
  return {reinterpret_cast<float*>(host_.get()) + number % queue_.slots * queue_.frame_values(),
          static_cast<std::size_t>(queue_.frame_values())};
}

template <class Copy>
void QueueMirror::for_each_stretch(Range frames, const Copy& copy) const {
  while (frames.size() > 0) {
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

void Feed::supply(Range& steps, std::exception_ptr& failure) {
  const Range frames = mirror_.frames(steps);
  for (Index number = frames.begin; number < frames.end; ++number) {
    const std::span<float> frame = mirror_.frame(number);
    const Index step = mirror_.step_of(number);
    const Index samples = schedule_.live_batch(step);
    try {
      read_(step, frame.data());
    } catch (const InputError&) {
      failure = std::current_exception();
      steps.end = step;
      break;
    }
    std::fill(frame.begin() + std::ssize(frame) / schedule_.batch * samples, frame.end(), 0.0F);
  }
  mirror_.upload(mirror_.frames(steps));
}

void Tap::drain(Range steps) {
  if (!sink_) return;
  const Range frames = mirrors_.front().frames(steps);
  for (Index number = frames.begin; number < frames.end; ++number) {
    const Index step = mirrors_.front().step_of(number);
    Frame frame{step + 1, {}, batch_, {}};
    for (const QueueMirror& mirror : mirrors_) frame.arrays.emplace_back(mirror.frame(number));
    if (const std::optional<SampleStream>& stream = observation_->rhythm.samples) {
      frame.elements = stream->schedule.live_batch(step);
      for (Index element = 0; element < frame.elements; ++element)
        frame.samples.push_back(stream->sample(step, element));
    }
    sink_->consume(frame);
  }
  if (frames.size() > 0) sink_->flush();
}

}  // namespace gsyn
