// Stands in for libFuzzer: feeds a target each file of a folder, and then seeded mutations of them.

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <vector>

#include "target.hpp"

namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr int mutations = 4000;

std::vector<Bytes> read_seeds(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(paths);
  std::vector<Bytes> seeds;
  for (const std::filesystem::path& path : paths) {
    std::ifstream file(path, std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  return seeds;
}

// It uses no distribution, since those differ between standard libraries.
void mutate(Bytes& bytes, const Bytes& other, std::mt19937& random) {
  if (bytes.empty() || other.empty()) return;
  const std::size_t at = random() % bytes.size();
  const std::size_t from = random() % other.size();
  const std::size_t length = 1 + random() % 16;
  switch (random() % 6) {
    case 0:
      bytes[at] ^= 1U << random() % 8;
      break;
    case 1:
      bytes[at] = other[from];
      break;
    case 2:
      bytes.resize(at);
      break;
    case 3:
      bytes.erase(bytes.begin() + at, bytes.begin() + std::min(at + length, bytes.size()));
      break;
    case 4:
      bytes.insert(bytes.begin() + at, other.begin() + from, other.begin() + std::min(from + length, other.size()));
      break;
    default:
      constexpr std::array<std::uint32_t, 7> edges{0, 1, 2, 0x10000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
      std::uint32_t word = edges[random() % edges.size()];
      for (std::size_t i = at / 4 * 4; i < std::min(at / 4 * 4 + 4, bytes.size()); ++i, word >>= 8U)
        bytes[i] = static_cast<std::uint8_t>(word);
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::vector<Bytes> seeds = count == 2 ? read_seeds(arguments[1]) : std::vector<Bytes>();
  if (seeds.empty()) {
    std::cerr << "usage: " << arguments[0] << " FOLDER_OF_SEEDS\n";
    return 2;
  }
  std::mt19937 random(1);
  for (std::size_t run = 0; run < seeds.size() + mutations; ++run) {
    Bytes bytes = seeds[run % seeds.size()];
    for (auto changes = run < seeds.size() ? 0 : 1 + random() % 3; changes > 0; --changes)
      mutate(bytes, seeds[random() % seeds.size()], random);
    try {
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    } catch (const std::exception& error) {
      const std::filesystem::path kept = std::filesystem::path(arguments[1]).filename().concat("-finding");
      std::ranges::copy(bytes, std::ostreambuf_iterator<char>(std::ofstream(kept, std::ios::binary).rdbuf()));
      std::cerr << error.what() << "; the input is in " << std::filesystem::absolute(kept) << '\n';
      return 1;
    }
  }
  std::cout << seeds.size() << " seeds and " << mutations << " mutations\n";
}
