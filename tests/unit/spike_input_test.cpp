#include <fmt/core.h>
#include <gmock/gmock.h>

#include <fstream>

#include "files/formats/npy_header.hpp"
#include "files/params/yaml.hpp"
#include "interfaces/jobs/built_in_types.hpp"
#include "model/build_model.hpp"

namespace gsyn {
namespace {

// No period of this pattern divides an extent below.
bool is_spike_at(Index position) { return position * position % 1009 % 3 == 0; }

class SpikeInput : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  template <class Item>
  void save(const std::string& header, const std::vector<Item>& items) const {
    std::ofstream(folder_ + "/x.npy", std::ios::binary)
        << header << std::string_view(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
  }

  template <class Item>
  void save_spikes(const Extents& shape, std::string_view type, Item spike, Index other_at = -1) const {
    std::vector<Item> items(Box::all_of(shape).count());
    for (Index i = 0; i < std::ssize(items); ++i) items[i] = is_spike_at(i) ? spike : Item{};
    if (other_at >= 0) items[other_at] = 77;
    save(format_npy_header(shape, type), items);
  }

  Source source_of(const std::string& keys, const std::string& rest = "simulation: {batch: 3}",
                   bool embedded = false) const {
    const std::string text = fmt::format("{}\nlayers: {{x: {{source: x.npy, {}}}}}", rest, keys);
    const Model model =
        build_model(parse_yaml(text, SourceLocation::named("m")), folder_ + "/m.yaml", built_in_types(), embedded);
    return *model.layers[0].dynamics.source;
  }

 private:
  std::string folder_ = ::testing::TempDir() + "spikes-XXXXXX";
};

// Reads the frames of these steps as one chunk. is_spike(step, element, position in the whole frame) is the answer.
template <class IsSpike>
void expect_bits(const Source& source, const SamplePart& part, Range steps, const IsSpike& is_spike) {
  const Index words = spike_words(part.tile.box.count());
  std::vector<std::vector<std::uint32_t>> frames(steps.size(), std::vector(part.elements.size() * words, ~0U));
  std::vector<DueFrame<std::uint32_t>> due;
  for (Index step = steps.begin; step < steps.end; step += source.frame_steps)
    due.push_back({step, frames[step - steps.begin].data()});
  source.open_spikes(part, *source.spike_height)(due);
  for (const DueFrame<std::uint32_t>& frame : due) {
    const Range live = part.live(source.stream.schedule, frame.step);
    for (Index element = live.begin; element < live.end; ++element) {
      std::vector<std::uint32_t> wanted(words);
      Index bit = 0;
      for_each_stretch(part.tile.box, Box::all_of(part.tile.whole), [&](Index first, Index length) {
        for (Index i = first; i < first + length; ++i, ++bit)
          wanted[bit / 32] |= (is_spike(frame.step, element, i) ? 1U : 0U) << bit % 32;
      });
      ASSERT_TRUE(std::equal(wanted.begin(), wanted.end(), frame.out + (element - live.begin) * words))
          << "step " << frame.step << ", element " << element;
    }
  }
}

std::vector<SamplePart> parts_of(const Extents& whole) {
  return {{{0, 3}, Shard::all_of(whole)}, {{1, 3}, {whole, {{0, 1, 2, 0}, {1, whole[1] - 2, whole[2] - 3, whole[3]}}}}};
}

TEST_F(SpikeInput, ArraysBecomeBitsInEveryOrder) {
  constexpr Index cells = Index{50} * 61;
  for (const Index features : {1, 2, 3, 5}) {
    for (const bool first : {false, true}) {
      const Extents shape = first ? Extents{9, 4, features, 50, 61} : Extents{9, 4, 50, 61, features};
      if (features % 2 == 0) {
        save_spikes<float>(shape, "f4", 255);
      } else {
        save_spikes<std::uint8_t>(shape, "u1", 255);
      }
      const Source source =
          source_of(fmt::format("type: input, shape: [50, 61, {}], features: {}, sequence: true, hold: 2, scale: 2, "
                                "samples: [1, 8], shuffle: {}",
                                features, first ? "first" : "last", features > 2));
      ASSERT_EQ(source.spike_height, 510);
      for (const SamplePart& part : parts_of({1, 50, 61, features})) {
        expect_bits(source, part, {2, 36}, [&](Index step, Index element, Index i) {
          const Index frame = source.stream.sample(step, element) * 4 + step / 2 % 4;
          return is_spike_at(frame * cells * features + (first ? i % features * cells + i / features : i));
        });
      }
    }
  }
}

TEST_F(SpikeInput, TheHeightIsTheOneValueAfterScaling) {
  const auto height = [this](const std::string& keys) {
    const Source source = source_of("type: input, shape: [40]" + keys);
    EXPECT_EQ(source.spike_height.has_value(), static_cast<bool>(source.open_spikes));
    if (source.spike_height) {
      expect_bits(source, {{0, 3}, Shard::all_of({1, 40})}, {0, 2},
                  [](Index step, Index element, Index i) { return is_spike_at((step * 3 + element) * 40 + i); });
    }
    return source.spike_height;
  };
  save_spikes<std::int8_t>({5, 40}, "i1", -4);
  EXPECT_EQ(height(""), std::nullopt);
  EXPECT_EQ(height(", scale: -0.5"), 2);
  save_spikes<std::uint8_t>({5, 40}, "b1", 9);
  EXPECT_EQ(height(", scale: 0.1"), 0.1F);
  EXPECT_EQ(height(", normalise: mean"), std::nullopt);
  save_spikes<std::int64_t>({5, 40}, "i8", 1);
  EXPECT_EQ(height(""), 1);
  for (const double value : {1e300, std::nan("")}) {
    save_spikes<double>({5, 40}, "f8", value);
    EXPECT_EQ(height(""), std::nullopt);
  }
}

TEST_F(SpikeInput, OnlyWhatARunCanShowCounts) {
  constexpr Index neurons = 100'003;
  for (const char* shuffle : {"false", "true"}) {
    const std::string keys = fmt::format("type: input, shape: [{}], hold: 2, shuffle: {}", neurons, shuffle);
    save_spikes<std::uint8_t>({20, neurons}, "u1", 1);
    const Index late = source_of(keys).stream.sample(8, 2);
    save_spikes<std::uint8_t>({20, neurons}, "u1", 1, (late + 1) * neurons - 1);
    const std::string brief = "simulation: {batch: 3, steps: 8}";
    EXPECT_FALSE(source_of(keys, "simulation: {batch: 3, steps: 9}").spike_height);
    EXPECT_FALSE(source_of(keys, brief + "\ncheckpoint: {}").spike_height);
    EXPECT_FALSE(source_of(keys, brief, true).spike_height);
    const Source source = source_of(keys, brief);
    ASSERT_EQ(source.spike_height, 1);

    std::vector<std::uint32_t> words(3 * spike_words(neurons));
    const SpikeReader read = source.open_spikes({{0, 3}, Shard::all_of({1, neurons})}, 1);
    const auto read_at = [&](Index step) { read(std::array{DueFrame<std::uint32_t>{step, words.data()}}); };
    EXPECT_THAT([&] { read_at(8); }, ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("another value")));
    EXPECT_NO_THROW(read_at(6));
  }
}

TEST_F(SpikeInput, BinaryEventsBecomeBits) {
  constexpr std::int32_t cells = 7 * 9 * 2;
  std::vector<std::array<std::int32_t, 4>> events;
  for (std::int32_t i = 0; i < 3 * cells; ++i) {
    if (is_spike_at(i)) events.insert(events.end(), 2, {i / 2 % 9, i / 18 % 7, i / cells, i % 2});
  }
  const std::string header = fmt::format(
      "{{'descr': [('x', '=i4'), ('y', '=i4'), ('t', '=i4'), ('p', '=i4')], 'fortran_order': False, 'shape': ({},)}}",
      events.size());
  save(std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header, events);
  const std::string keys = "type: events, shape: [7, 9, 2], bin_width: 1, hold: 2, scale: 3";
  EXPECT_FALSE(source_of(keys).spike_height);
  const Source source = source_of(keys + ", binary: true");
  ASSERT_EQ(source.spike_height, 3);
  for (SamplePart part : parts_of({1, 7, 9, 2})) {
    part.elements.begin = 0;
    expect_bits(source, part, {0, 6},
                [](Index step, Index /*element*/, Index i) { return is_spike_at(step / 2 * cells + i); });
  }
}

}  // namespace
}  // namespace gsyn
