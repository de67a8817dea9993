// Philox for many neighbouring blocks. Each word has a lane of 64 bits, so its product needs no shuffle, which
// compilers do not find by themselves.

#include "compute/cpu/neurons/random_blocks.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

using Wide2 [[gnu::vector_size(16)]] = std::uint64_t;
using Wide4 [[gnu::vector_size(32)]] = std::uint64_t;
using Wide8 [[gnu::vector_size(64)]] = std::uint64_t;

constexpr std::uint64_t low_half = 0xFFFFFFFF;

// The product takes the low half of each lane.
void multiply(Wide2& words, std::uint32_t factor) { words = (words & low_half) * factor; }
void broadcast(Wide2& words, std::uint64_t value) { words = Wide2{value, value}; }
#ifdef __x86_64__
[[gnu::target("avx2")]] void multiply(Wide4& words, std::uint32_t factor) {
  words = Wide4(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi64x(factor)));
}
[[gnu::target("avx2")]] void broadcast(Wide4& words, std::uint64_t value) {
  words = Wide4(_mm256_set1_epi64x(static_cast<long long>(value)));
}
[[gnu::target("avx512f")]] void multiply(Wide8& words, std::uint32_t factor) {
  words = Wide8(_mm512_maskz_mul_epu32(0xFF, __m512i(words), _mm512_set1_epi64(factor)));
}
[[gnu::target("avx512f")]] void broadcast(Wide8& words, std::uint64_t value) {
  words = Wide8(_mm512_set1_epi64(static_cast<long long>(value)));
}
#endif

template <class Wide>
struct Counters {
  static constexpr int lanes = sizeof(Wide) / sizeof(std::uint64_t);

  Wide a, b, c, d;

  void start(const maths::Site& first, long skipped) {
    static constexpr std::array<std::uint64_t, 8> rising{0, 1, 2, 3, 4, 5, 6, 7};
    const RandomWords shared = random_counter(first.step, first.sample, 0);
    broadcast(a, first.neuron + skipped);
    std::memcpy(&b, rising.data(), sizeof b);
    a += b;
    broadcast(b, shared[1]);
    broadcast(c, shared[2]);
    broadcast(d, shared[3]);
    d |= a >> 32U & 0xFFU;
  }

  void take_round(std::uint32_t key_low, std::uint32_t key_high) {
    Wide first = a;
    Wide second = c;
    multiply(first, philox_first_factor);
    multiply(second, philox_second_factor);
    broadcast(a, key_low);
    broadcast(c, key_high);
    *this = {second >> 32U ^ b ^ a, second, first >> 32U ^ d ^ c, first};
  }

  void store(unsigned* words) const {
    const Wide front = (a & low_half) | b << 32U;
    const Wide back = (c & low_half) | d << 32U;
    [&]<int... I>(std::integer_sequence<int, I...>) {
      const Wide early = __builtin_shufflevector(front, back, (I / 2 + I % 2 * lanes)...);
      const Wide late = __builtin_shufflevector(front, back, (lanes / 2 + I / 2 + I % 2 * lanes)...);
      std::memcpy(words, &early, sizeof early);
      std::memcpy(words + 2 * lanes, &late, sizeof late);
    }
    (std::make_integer_sequence<int, lanes>{});
  }
};

}  // namespace

void draw_blocks(const maths::Site& first, int count, unsigned* words) {
  with_vectors(vector_lanes(), [&, first]<int Floats>(LaneCount<Floats>) {
    using Own = Counters<std::conditional_t<Floats == 16, Wide8, std::conditional_t<Floats == 8, Wide4, Wide2>>>;
    // Two at a time hide the latency of the products.
    static_assert(2 * Own::lanes <= Run::spare_blocks);
    for (long block = 0; block < count; block += 2 * Own::lanes) {
      std::array<Own, 2> both;
      for (long i = 0; i < 2; ++i) both[i].start(first, block + i * Own::lanes);
#pragma GCC unroll 10
      for (std::uint32_t round = 0; round < philox_rounds; ++round) {
        for (Own& own : both)
          own.take_round(first.key + round * philox_low_step, (first.key >> 32U) + round * philox_high_step);
      }
      for (long i = 0; i < 2; ++i) both[i].store(words + 4 * (block + i * Own::lanes));
    }
  });
}

}  // namespace gsyn::cpu
