#include <gmock/gmock.h>

#include <set>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/stores.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// The known answers that Philox's authors publish with it.
TEST(Random, PhiloxGivesThePublishedAnswers) {
  EXPECT_THAT(philox({{0, 0, 0, 0}}, 0).word, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox({{~0U, ~0U, ~0U, ~0U}}, ~0UL).word, ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822).word,
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Random, EveryCoordinateChangesTheDraw) {
  constexpr Index far = Index{1} << 32;
  const RandomStream stream(1, "a");
  const std::set<unsigned> draws{stream.words(0, 0, 0)[0],
                                 stream.words(1, 0, 0)[0],
                                 stream.words(0, 1, 0)[0],
                                 stream.words(0, 0, 1)[0],
                                 stream.words(far, 0, 0)[0],
                                 stream.words(0, far, 0)[0],
                                 stream.words(0, 0, far)[0],
                                 RandomStream(2, "a").words(0, 0, 0)[0],
                                 RandomStream(1, "b").words(0, 0, 0)[0]};
  EXPECT_EQ(draws.size(), 9);
}

TEST(Stores, AMarginIsACropOfTheHalo) {
  const DataStore store({2, 1, 4, 5, 3}, {{0, 2, 1}, {0, 3, 2}});
  EXPECT_EQ(store.elements(), 2 * 9 * 8 * 3);
  const Layout view = Halo{{0, 1, 0}, {0, 1, 1}}.add_to(store.interior());
  EXPECT_EQ(view.extent, (Dims{2, 1, 6, 6, 3}));
  EXPECT_EQ(view.at({1, 0, 0, 0, 2}), ((9 + 1) * 8 + 1) * 3 + 2);
}

TEST(Stores, ChannelsAreAlignedAndDoNotOverlap) {
  const GSynStore gsyn({3, 1, 5, 7, 2}, 2);
  EXPECT_EQ(gsyn.channel(1).offset, 256);
  EXPECT_EQ(gsyn.elements(), 512);
}

TEST(Layout, AnImpossibleSizeIsRefusedWithItsBytes) {
  constexpr Index large = Index{1} << 40;
  EXPECT_THAT(
      [] {
        Layout::nhwc({1, 1, large, large, 1});
      },
      ThrowsMessage<InputError>(HasSubstr("4835703278458516698824704 bytes")));
}

TEST(Text, SuggestsOnlyNearNames) {
  const std::vector<std::string> names{"threshold", "tau", "reset", "average"};
  EXPECT_EQ(*nearest_name("treshold", names), "threshold");
  EXPECT_EQ(*nearest_name("tua", names), "tau");
  EXPECT_EQ(*nearest_name("RESET", names), "reset");
  EXPECT_EQ(*nearest_name("tau_mem", names), "tau");
  EXPECT_EQ(nearest_name("kernel", names), nullptr);
}

TEST(Text, QuotingDisarmsControlCharacters) {
  EXPECT_EQ(quote("a\033[2Jb\n"), "'a\\x1b[2Jb\\x0a'");
  EXPECT_LT(quote(std::string(100000, 'x')).size(), 400);
}

}  // namespace
}  // namespace gsyn
