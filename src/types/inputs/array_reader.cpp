#include "types/inputs/array_reader.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <bit>
#include <cstring>

#include "core/text.hpp"

namespace gsyn {
namespace {

// Enough to spread the cost of a read, and few enough to stay in the cache.
constexpr Index values_for_a_job = Index{1} << 17;

// A product gathers the low bits of eight bytes in its top byte.
std::uint32_t word_of_flags(const std::uint8_t* flags) {
  constexpr std::uint64_t gather = std::endian::native == std::endian::little ? 0x0102040810204080 : 0x8040201008040201;
  std::uint32_t word = 0;
  for (unsigned first = 0; first < 32; first += 8) {
    std::uint64_t eight = 0;
    std::memcpy(&eight, flags + first, sizeof eight);
    word |= static_cast<std::uint32_t>(eight * gather >> 56U) << first;
  }
  return word;
}

void pack_flags(const std::uint8_t* flags, Index count, std::uint32_t* out) {
  for (; count >= 32; count -= 32, flags += 32) *out++ = word_of_flags(flags);
  if (count == 0) return;
  std::array<std::uint8_t, 32> rest{};
  std::copy_n(flags, count, rest.begin());
  *out = word_of_flags(rest.data());
}

template <class Value, class Count>
void interleave(const Value* __restrict planes, Index cells, Count features, Value* __restrict out) {
  for (Index cell = 0; cell < cells; ++cell) {
    for (Index feature = 0; feature < features; ++feature)
      out[cell * features + feature] = planes[feature * cells + cell];
  }
}

// Takes frames from the file's order to that of a tile.
template <class Value>
class Arranger {
 public:
  Arranger(const ArraySource& array, const SamplePart& part)
      : shape_(array.shape),
        reorders_(array.features_first && shape_.cells() > 1 && shape_.features > 1),
        part_(part) {}

  bool is_needed() const { return reorders_ || !part_.is_whole(); }

  void arrange(const Value* frame, Value* out) {
    if (!reorders_) {
      part_.crop(frame, out);
    } else if (part_.is_whole()) {
      reorder(frame, out);
    } else {
      reordered_.resize(shape_.neurons());
      reorder(frame, reordered_.data());
      part_.crop(reordered_.data(), out);
    }
  }

 private:
  // With a constant count, as for polarities and colours, the loop is unrolled or vectorised.
  void reorder(const Value* frame, Value* out) const {
    if (shape_.features == 2) return interleave(frame, shape_.cells(), std::integral_constant<Index, 2>(), out);
    if (shape_.features == 3) return interleave(frame, shape_.cells(), std::integral_constant<Index, 3>(), out);
    interleave(frame, shape_.cells(), shape_.features, out);
  }

  Shape shape_;
  bool reorders_;
  SamplePart part_;
  std::vector<Value> reordered_;
};

// A decoder serves one thread. It takes stored frames that follow each other, and writes each to its own place.
class ValueDecoder {
 public:
  using Word = float;

  ValueDecoder(const ArraySource& array, const SamplePart& part)
      : array_(array), file_(array.open()), arranger_(array, part) {}

  static Index words_for(Index neurons) { return neurons; }

  void decode(Index first, std::span<float* const> outs) {
    const Index neurons = array_.shape.neurons();
    const Index count = std::ssize(outs);
    bool in_place = !arranger_.is_needed();
    for (Index i = 1; i < count; ++i) in_place = in_place && outs[i] == outs[i - 1] + neurons;
    if (!in_place) stored_.resize(std::max(std::ssize(stored_), count * neurons));
    float* frame = in_place ? outs[0] : stored_.data();
    file_.read_values(first * neurons, count * neurons, frame);
    bool fits = !file_.overflowed();
    for (Index i = 0; i < count; ++i, frame += neurons) {
      if (array_.norm.kind != InputNorm::Kind::none) fits = fits && array_.norm.apply({frame, frame + neurons});
      if (!in_place) arranger_.arrange(frame, outs[i]);
    }
    if (!fits)
      throw InputError(quote(array_.path.string()) + " has a value that is too large for float32 once it is scaled");
  }

 private:
  ArraySource array_;
  SampleFile file_;
  Arranger<float> arranger_;
  std::vector<float> stored_;
};

class SpikeDecoder {
 public:
  using Word = std::uint32_t;

  SpikeDecoder(const ArraySource& array, const SamplePart& part, float height)
      : array_(array), file_(array.open()), arranger_(array, part), height_(height), tile_(part.tile.box.count()) {}

  static Index words_for(Index neurons) { return spike_words(neurons); }

  void decode(Index first, std::span<std::uint32_t* const> outs) {
    const Index neurons = array_.shape.neurons();
    const Index count = std::ssize(outs);
    flags_.resize(std::max(std::ssize(flags_), count * neurons));
    if (!file_.read_flags(first * neurons, count * neurons, height_, flags_.data())) {
      throw InputError(fmt::format("{} had only spikes of {} when the model was loaded, and now has another value",
                                   quote(array_.path.string()), height_));
    }
    for (Index i = 0; i < count; ++i) {
      const std::uint8_t* frame = &flags_[i * neurons];
      if (arranger_.is_needed()) {
        arranged_.resize(tile_);
        arranger_.arrange(frame, arranged_.data());
        frame = arranged_.data();
      }
      pack_flags(frame, tile_, outs[i]);
    }
  }

 private:
  ArraySource array_;
  SampleFile file_;
  Arranger<std::uint8_t> arranger_;
  float height_;
  Index tile_;
  std::vector<std::uint8_t> flags_;
  std::vector<std::uint8_t> arranged_;
};

// Lists a chunk's frames in the order of the file, as far as that is free, and shares the list among the threads.
template <class Decoder>
class ChunkReader {
  using Word = typename Decoder::Word;

 public:
  ChunkReader(ArraySource array, SamplePart part, Decoder decoder)
      : array_(std::move(array)), part_(std::move(part)), fresh_(std::move(decoder)) {}

  void operator()(std::span<const DueFrame<Word>> frames) {
    list(frames);
    const Index per_job = std::max<Index>(values_for_a_job / array_.shape.neurons(), 1);
    const Index jobs = ceil_div(std::ssize(stored_), per_job);
    decoders_.resize(omp_get_max_threads());
    std::vector<std::exception_ptr> errors(jobs);
#pragma omp parallel for schedule(dynamic) if (jobs > 1)
    for (Index job = 0; job < jobs; ++job) {
      std::optional<Decoder>& decoder = decoders_[jobs > 1 ? omp_get_thread_num() : 0];
      try {
        if (!decoder) decoder.emplace(fresh_);
        decode(*decoder, {job * per_job, std::min((job + 1) * per_job, std::ssize(stored_))});
      } catch (...) {
        errors[job] = std::current_exception();
        decoder.reset();  // its file remembers an overflow
      }
    }
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
  }

 private:
  void list(std::span<const DueFrame<Word>> frames) {
    stored_.clear();
    outs_.clear();
    const SampleSchedule& schedule = array_.stream.schedule;
    const Index words = Decoder::words_for(part_.tile.box.count());
    for (auto first = frames.begin(); first != frames.end();) {
      const Index start = first->step - first->step % schedule.hold;
      const auto end =
          std::find_if(first, frames.end(), [&](const auto& due) { return due.step - start >= schedule.hold; });
      const Range live = part_.live(schedule, start);
      for (Index element = live.begin; element < live.end; ++element) {
        const Index sample = array_.stream.sample(start, element) * array_.sample_frames();
        for (auto due = first; due != end; ++due) {
          stored_.push_back(sample + (due->step - start) / array_.frame_steps);
          outs_.push_back(due->out + (element - live.begin) * words);
        }
      }
      first = end;
    }
  }

  void decode(Decoder& decoder, Range listed) const {
    for (Index first = listed.begin, end = first; first < listed.end; first = end) {
      while (end < listed.end && stored_[end] == stored_[first] + (end - first)) ++end;
      decoder.decode(stored_[first], std::span(outs_).subspan(first, end - first));
    }
  }

  ArraySource array_;
  SamplePart part_;
  Decoder fresh_;
  std::vector<std::optional<Decoder>> decoders_;  // by thread
  std::vector<Index> stored_;                     // a frame of one sample, counted through the file
  std::vector<Word*> outs_;                       // where each of those goes
};

}  // namespace

SampleReader array_value_reader(const ArraySource& array, const SamplePart& part) {
  return ChunkReader(array, part, ValueDecoder(array, part));
}

SpikeReader array_spike_reader(const ArraySource& array, const SamplePart& part, float height) {
  return ChunkReader(array, part, SpikeDecoder(array, part, height));
}

}  // namespace gsyn
