#include "types/probes/sequence_sink.hpp"

#include "core/text.hpp"

namespace gsyn {
namespace {

constexpr Index values_at_once = Index{1} << 20;

Extents with_frames(Index frames, Extents shape) {
  shape.insert(shape.begin(), frames);
  return shape;
}

}  // namespace

SequenceSink::SequenceSink(const CreateFile& create, std::string file, FileOrder order, const SampleSchedule& schedule,
                           Index period)
    : file_(std::move(file)),
      order_(std::move(order)),
      schedule_(schedule),
      period_(period),
      frames_(schedule.hold / period),
      length_(checked_count(order_.shape)),
      writer_(create(file_), with_frames(frames_, order_.shape)),
      room_(std::clamp<Index>(values_at_once / schedule.batch / length_, 1, frames_)),
      gathered_(schedule.batch * room_ * length_) {}

void SequenceSink::consume(const Frame& frame) {
  const Index number = (frame.step - 1) % schedule_.hold / period_;
  live_ = schedule_.live_batch(frame.step - 1);
  if (number == 0) {
    const std::vector blank(std::min(live_ * frames_ * length_, values_at_once),
                            std::numeric_limits<float>::quiet_NaN());
    for (Index left = live_ * frames_ * length_; left > 0; left -= std::ssize(blank))
      writer_.append(std::span(blank).first(std::min(left, std::ssize(blank))));
  }
  if (gathered_frames_ == 0) first_frame_ = number;
  order_.read(frame, live_, &gathered_[gathered_frames_ * length_], room_ * length_);
  if (++gathered_frames_ == room_ || number + 1 == frames_) write_gathered();
}

void SequenceSink::write_gathered() {
  for (Index element = 0; element < live_ && gathered_frames_ > 0; ++element) {
    writer_.replace(((live_ - element) * frames_ - first_frame_) * length_,
                    std::span(gathered_).subspan(element * room_ * length_, gathered_frames_ * length_));
  }
  gathered_frames_ = 0;
}

void SequenceSink::flush() {
  write_gathered();
  writer_.flush();
}

ProbeResult SequenceSink::finish() {
  write_gathered();
  writer_.close();
  return {file_ + " " + format_list(writer_.shape()), {{"rows", writer_.shape().front()}}};
}

}  // namespace gsyn
