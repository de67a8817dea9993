#include "types/inputs/spike_scan.hpp"

#include <atomic>
#include <future>

#include "types/inputs/decoding_ahead.hpp"

namespace gsyn {
namespace {

// Real values mostly show within the first few, before any thread starts.
constexpr Index values_for_the_first_piece = Index{1} << 10;
constexpr Index values_for_a_piece = Index{1} << 18;
// The scan comes before the check of the model's memory, so it must need little.
constexpr Index largest_granule = Index{1} << 22;
// A run that may go on may also be short, and must not wait for all of a huge file.
constexpr Index most_values_without_end = Index{1} << 32;
// These fill the memory's bandwidth.
constexpr Index most_scan_threads = 8;

// The values to look at, in pieces that threads can take in any order.
class ShownValues {
 public:
  ShownValues(const ArraySource& array, Index steps, Index granule, bool is_scattered)
      : stream_(array.stream),
        sample_values_(array.sample_frames() * array.shape.neurons()),
        first_values_(round_up(values_for_the_first_piece, granule)),
        piece_values_(round_up(values_for_a_piece, granule)) {
    const SampleSchedule& schedule = stream_.schedule;
    const Index rounds = std::min(ceil_div(steps, schedule.hold), schedule.rounds());
    Index samples = std::min(rounds * schedule.batch, schedule.samples);
    if (samples == schedule.samples) stream_.shuffle.reset();
    if (is_scattered) {
      stream_ = {.schedule = schedule};
      samples = array.stream.stored;
    }
    values_ = samples * sample_values_;
  }

  Index count() const { return values_; }
  Index pieces() const { return 1 + ceil_div(std::max<Index>(values_ - first_values_, 0), piece_values_); }

  /// Whether accept(first, count) holds for each stretch of the file that the piece has.
  template <class Accept>
  bool all_of(Index piece, const Accept& accept) const {
    const Index end = std::min(start_of(piece + 1), values_);
    for (Index at = start_of(piece); at < end;) {
      const Index within = at % sample_values_;
      const Index count = stream_.shuffle ? std::min(sample_values_ - within, end - at) : end - at;
      // Step 0 stands for the whole first pass.
      if (!accept(stream_.sample(0, at / sample_values_) * sample_values_ + within, count)) return false;
      at += count;
    }
    return true;
  }

 private:
  Index start_of(Index piece) const { return piece == 0 ? 0 : first_values_ + (piece - 1) * piece_values_; }

  SampleStream stream_;
  Index sample_values_;
  Index first_values_;
  Index piece_values_;
  Index values_ = 0;
};

class SpikeScan {
 public:
  SpikeScan(SampleFile file, const ShownValues& shown) : file_(std::move(file)), shown_(shown) {}

  std::optional<float> run() {
    take_pieces(1);
    // Not OpenMP's threads, which would stay although the run may be given fewer.
    std::vector<std::future<void>> others;
    const Index threads = std::min({decoding_threads(), most_scan_threads, shown_.pieces() - 1});
    for (Index i = 1; i < threads && !has_others_; ++i)
      others.push_back(std::async(&SpikeScan::take_pieces, this, shown_.pieces()));
    take_pieces(shown_.pieces());
    for (std::future<void>& other : others) other.get();
    if (has_others_) return std::nullopt;
    return height_ == 0 ? 1 : height_.load();
  }

 private:
  void take_pieces(Index most) {
    SampleFile file = file_;
    std::vector<float> values;
    std::vector<std::uint8_t> flags;
    const auto has_only_spikes = [&](Index first, Index count) {
      if (height_ == 0) {
        values.resize(count);
        file.read_values(first, count, values.data());
        const auto spike = std::ranges::find_if(values, [](float value) { return value != 0; });
        if (spike == values.end()) return true;
        if (!as_spike_height(*spike)) return false;
        float unknown = 0;
        height_.compare_exchange_strong(unknown, *spike);
      }
      flags.resize(count);
      return file.read_flags(first, count, height_, flags.data());
    };
    for (; most > 0 && !has_others_; --most) {
      const Index piece = next_++;
      if (piece >= shown_.pieces()) return;
      if (!shown_.all_of(piece, has_only_spikes)) has_others_ = true;
    }
  }

  SampleFile file_;
  ShownValues shown_;
  std::atomic<Index> next_ = 0;
  std::atomic<float> height_ = 0;  // until a spike is found
  std::atomic<bool> has_others_ = false;
};

}  // namespace

std::optional<float> scan_for_spike_height(const ArraySource& array, Index steps) {
  if (array.norm.kind != InputNorm::Kind::none) return std::nullopt;
  try {
    SampleFile file = array.open();
    if (file.is_boolean()) return array.norm.spike_height();
    if (file.granule() > largest_granule) return std::nullopt;
    // In Fortran order each sample is spread over the whole file, which is then quicker to read as it lies.
    const ShownValues shown(array, steps, file.granule(), file.ignore_order());
    if (steps == most_steps && shown.count() > most_values_without_end) return std::nullopt;
    return SpikeScan(std::move(file), shown).run();
  } catch (const InputError&) {
    // The run reports it, once it has come to that sample.
    return std::nullopt;
  }
}

}  // namespace gsyn
