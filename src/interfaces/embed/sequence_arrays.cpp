#include "interfaces/embed/sequence_arrays.hpp"

#include <fmt/core.h>

#include <cmath>

#include "compute/ops/storage.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/npy_header.hpp"

namespace gsyn::embed {
namespace {

constexpr Index values_for_threads = Index{1} << 16;

template <class Item>
bool check_values(const std::string& subject, const Item* values, const Extents& shape, bool must_be_spikes) {
  const Index count = checked_count(shape);
  const auto is_other = [](Item value) { return (value != 0 ? 1U : 0U) & (value != 1 ? 1U : 0U); };
  const auto is_bad = [](Item value) {
    return std::abs(static_cast<float>(value)) <= std::numeric_limits<float>::max() ? 0U : 1U;
  };
  unsigned others = 0;
  unsigned bad = 0;
  // This pass is vectorised, which a search is not.
#pragma omp parallel for reduction(| : others, bad) if (count > values_for_threads)
  for (Index i = 0; i < count; ++i) {
    others |= is_other(values[i]);
    if constexpr (std::is_floating_point_v<Item>) bad |= is_bad(values[i]);
  }
  if (bad == 0 && (others == 0 || !must_be_spikes)) return others == 0;
  const Item* found =
      std::find_if(values, values + count, [&](Item value) { return bad != 0 ? is_bad(value) : is_other(value); });
  Extents position(shape.size());
  Index rest = found - values;
  for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) position[axis] = rest % shape[axis];
  throw InputError(fmt::format("{}: found {} at {}, expected {}", subject, *found, format_list(position),
                               bad != 0 ? "finite float32 numbers" : "0 or 1, since the layer is binary"));
}

class ArraySink final : public Sink {
 public:
  explicit ArraySink(const SequenceTarget& target) : target_(target) {}

  void consume(const Frame& frame) override {
    const Index neurons = target_.shape.neurons();
    frame.read([&](Index first, std::span<const float> values) {
      while (!values.empty()) {
        const Index count = std::min(neurons - first % neurons, std::ssize(values));
        if (const std::optional<Index> place = target_.placement.find(frame.step - 1, first / neurons))
          write(values.first(count), first % neurons, target_.data + *place * neurons);
        first += count;
        values = values.subspan(count);
      }
    });
  }

  ProbeResult finish() override { return {}; }

 private:
  void write(std::span<const float> values, Index first, float* frame) const {
    const Index cells = target_.shape.cells();
    const Index features = target_.shape.features;
    if (!target_.features_first || cells == 1 || features == 1) {
      std::ranges::copy(values, frame + first);
      return;
    }
    // Each feature's cells are written in a row.
    for (Index start = 0; start < std::min(features, std::ssize(values)); ++start) {
      float* out = frame + target_.shape.place_of(first + start);
      for (Index i = start; i < std::ssize(values); i += features) *out++ = values[i];
    }
  }

  const SequenceTarget& target_;
};

}  // namespace

std::optional<Index> Placement::find(Index run_frame, Index element) const {
  const Index frame = first_frame ? run_frame - *first_frame : run_frame % frames;
  const Index sample = first_frame ? element : run_frame / frames * batch + element;
  if (frame < 0 || frame >= frames || sample >= samples) return std::nullopt;
  return batch_first ? sample * frames + frame : frame * samples + sample;
}

bool has_only_spikes(const std::string& subject, const Sequences& values, bool must_be_spikes) {
  return std::visit(
      [&](const auto* data) {
        if (data == nullptr) throw InputError(subject + ": found a null pointer, expected its values");
        return check_values(subject, data, values.shape, must_be_spikes);
      },
      values.data);
}

SequenceSource::SequenceSource(const Extents& shape, bool of_spikes)
    : header_(format_npy_header(shape, of_spikes ? "b1" : "f4")),
      sample_frames_(shape[1]),
      neurons_(checked_count(std::span(shape).subspan(2))),
      of_spikes_(of_spikes),
      file_("sequences.npy", {std::ssize(header_) + checked_count(shape) * (of_spikes ? 1 : float_bytes(1)),
                              std::bind_front(&SequenceSource::read, this)}) {}

void SequenceSource::show(const Sequences& values, const Placement& placement) {
  data_ = values.data;
  placement_ = placement;
}

void SequenceSource::read(Index offset, std::span<std::byte> into) const {
  const Index first = offset - std::ssize(header_);
  if (first < 0) {
    std::ranges::fill(into, std::byte{0});
    std::ranges::copy(std::as_bytes(std::span(header_).subspan(offset, std::min(-first, std::ssize(into)))),
                      into.begin());
  } else if (placement_.frames == 0) {
    // Loading a model looks for spikes among floats. These bytes are NaN, which rules that out.
    std::ranges::fill(into, std::byte{0xFF});
  } else if (of_spikes_) {
    read_items(first, std::span(reinterpret_cast<std::uint8_t*>(into.data()), into.size()));
  } else {
    read_items(first / float_bytes(1), std::span(reinterpret_cast<float*>(into.data()), into.size() / sizeof(float)));
  }
}

template <class Item>
void SequenceSource::read_items(Index first, std::span<Item> into) const {
  while (!into.empty()) {
    const auto [stored, neuron] = std::div(first, neurons_);
    const auto [sample, frame] = std::div(stored, sample_frames_);
    const Index count = std::min(neurons_ - neuron, std::ssize(into));
    const std::optional<Index> place =
        placement_.find(sample / placement_.batch * sample_frames_ + frame, sample % placement_.batch);
    if (place) {
      const Index start = *place * neurons_ + neuron;
      const auto convert = [](auto value) { return static_cast<Item>(value); };
      std::visit([&](const auto* data) { std::transform(data + start, data + start + count, into.data(), convert); },
                 data_);
    } else {
      std::fill_n(into.data(), count, Item{0});
    }
    first += count;
    into = into.subspan(count);
  }
}

std::unique_ptr<Sink> sink_into(const SequenceTarget& target) { return std::make_unique<ArraySink>(target); }

}  // namespace gsyn::embed
