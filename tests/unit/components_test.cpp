#include "core/components.hpp"

#include <gtest/gtest.h>

#include <random>

namespace gsyn {
namespace {

TEST(Components, MatchReachabilityInSeededGraphs) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 engine(seed);
    const std::size_t count = 1 + engine() % 9;
    std::vector<std::vector<std::size_t>> sources(count);
    std::vector<std::vector<bool>> leads(count, std::vector<bool>(count));
    for (std::size_t edges = engine() % (2 * count); edges > 0; --edges) {
      const std::size_t from = engine() % count;
      const std::size_t to = engine() % count;
      sources[to].push_back(from);
      leads[from][to] = true;
    }
    for (std::size_t k = 0; k < count * count * count; ++k) {
      const std::size_t via = k / count / count;
      if (leads[k / count % count][via] && leads[via][k % count]) leads[k / count % count][k % count] = true;
    }

    std::vector<std::size_t> place(count, count);
    const auto components = ordered_components(sources);
    for (std::size_t i = 0; i < components.size(); ++i) {
      for (const std::size_t node : components[i]) place[node] = i;
    }
    for (std::size_t k = 0; k < count * count; ++k) {
      const std::size_t a = k / count;
      const std::size_t b = k % count;
      ASSERT_LT(place[a], count) << "seed " << seed;
      EXPECT_EQ(place[a] == place[b], a == b || (leads[a][b] && leads[b][a])) << "seed " << seed;
      EXPECT_TRUE(!leads[a][b] || place[a] <= place[b]) << "seed " << seed;
    }
  }
}

TEST(Components, TakeALongChain) {
  std::vector<std::vector<std::size_t>> sources(300'000);
  for (std::size_t i = 0; i + 1 < sources.size(); ++i) sources[i] = {i + 1};
  EXPECT_EQ(ordered_components(sources).size(), sources.size());
}

}  // namespace
}  // namespace gsyn
