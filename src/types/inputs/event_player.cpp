#include "types/inputs/event_player.hpp"

#include "types/inputs/decoding_ahead.hpp"

namespace gsyn {
namespace {

// Holds the events of one batch, and draws a frame only when it is due.
class EventPlayer {
 public:
  EventPlayer(const std::shared_ptr<const Recordings>& recordings, const Source& source, InputNorm norm,
              const SamplePart& part)
      : schedule_(source.stream.schedule),
        frame_steps_(source.frame_steps),
        cells_(recordings->binning.cells()),
        norm_(norm),
        part_(part),
        // A long recording is not held several times over.
        ahead_(std::bind_front(bin_batch, recordings, source.stream), schedule_, part,
               recordings->reads_ahead ? schedule_.rounds() - 1 : 0) {}

  void read(Index step, float* out) {
    load(step - step % schedule_.hold);
    if (!part_.is_whole()) whole_frame_.resize(cells_);
    for (const BinnedEvents& events : batch_) {
      const std::span frame = part_.is_whole() ? std::span(out, cells_) : std::span(whole_frame_);
      events.draw(step % schedule_.hold / frame_steps_, frame);
      if ((norm_.kind != InputNorm::Kind::none || norm_.scale != 1) && !norm_.apply(frame))
        throw InputError("a count of events is too large for float32 once it is scaled");
      out = part_.is_whole() ? out + cells_ : part_.crop(frame.data(), out);
    }
  }

  void read(Index step, std::uint32_t* out) {
    load(step - step % schedule_.hold);
    const Index words = spike_words(part_.tile.box.count());
    const bool is_whole = part_.is_whole();
    for (const BinnedEvents& events : batch_) {
      std::fill_n(out, words, 0);
      for (const std::uint32_t cell : events.cells_of(step % schedule_.hold / frame_steps_)) {
        const Index bit = is_whole ? cell : place_in_tile(cell);
        if (bit >= 0) out[bit / 32] |= 1U << (bit % 32);
      }
      out += words;
    }
  }

 private:
  // Negative for a cell of another tile. The first axis is the batch.
  Index place_in_tile(Index cell) const {
    const auto& [origin, extent] = part_.tile.box;
    Index place = 0;
    Index stride = 1;
    for (std::size_t axis = extent.size() - 1; axis > 0; --axis) {
      const Index along = cell % part_.tile.whole[axis] - origin[axis];
      if (along < 0 || along >= extent[axis]) return -1;
      place += along * stride;
      stride *= extent[axis];
      cell /= part_.tile.whole[axis];
    }
    return place;
  }

  static std::vector<BinnedEvents> bin_batch(const std::shared_ptr<const Recordings>& recordings,
                                             const SampleStream& stream, Index step, Range elements) {
    std::vector<BinnedEvents> binned;
    for (Index element = elements.begin; element < elements.end; ++element)
      binned.push_back(recordings->bin(stream.sample(step, element)));
    return binned;
  }

  void load(Index first_step) {
    if (loaded_step_ == first_step) return;
    loaded_step_.reset();
    batch_.clear();
    ahead_.read(first_step, std::back_inserter(batch_));
    loaded_step_ = first_step;
  }

  SampleSchedule schedule_;
  Index frame_steps_;
  Index cells_;
  InputNorm norm_;
  SamplePart part_;
  std::vector<float> whole_frame_;  // before it is cropped
  BatchesAhead<BinnedEvents> ahead_;
  std::vector<BinnedEvents> batch_;
  std::optional<Index> loaded_step_;
};

}  // namespace

void add_event_player(Source& source, const std::shared_ptr<const Recordings>& recordings, const Params& params) {
  const InputNorm norm(params);
  const auto open = [=, errors = SourceErrors(params)](const SamplePart& part) {
    return errors.around([&] {
      return [player = std::make_shared<EventPlayer>(recordings, source, norm, part)](auto frames) {
        for (const auto& [step, out] : frames) player->read(step, out);
      };
    });
  };
  source.open = open;
  if (recordings->binning.binary) source.spike_height = norm.spike_height();
  if (source.spike_height) source.open_spikes = [open](const SamplePart& part, float /*height*/) { return open(part); };
}

}  // namespace gsyn
