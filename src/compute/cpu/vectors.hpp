#pragma once

// Vector instructions, chosen when the program runs. No width changes a result, since each lane has a sum of its own
// and the compiler contracts nothing.

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <type_traits>

namespace gsyn::cpu {

/// The floats in the widest vector that this processor has, or the limit if that is less.
int vector_lanes();
/// Lets tests reach the code for narrower vectors.
void limit_vector_lanes(int lanes);

template <int Count>
using LaneCount = std::integral_constant<int, Count>;

template <int Lanes>
struct VectorOf;
template <>
struct VectorOf<4> {
  using Type [[gnu::vector_size(16), gnu::may_alias]] = float;
};
template <>
struct VectorOf<8> {
  using Type [[gnu::vector_size(32), gnu::may_alias]] = float;
};
template <>
struct VectorOf<16> {
  using Type [[gnu::vector_size(64), gnu::may_alias]] = float;
};

/// With one rounding, at any width.
inline void add_product(VectorOf<4>::Type& sum, float factor, const VectorOf<4>::Type& values) {
  for (int i = 0; i < 4; ++i) sum[i] = __builtin_fmaf(factor, values[i], sum[i]);
}

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] inline void add_product(VectorOf<8>::Type& sum, float factor,
                                                    const VectorOf<8>::Type& values) {
  sum = _mm256_fmadd_ps(_mm256_set1_ps(factor), values, sum);
}

[[gnu::target("avx512f")]] inline void add_product(VectorOf<16>::Type& sum, float factor,
                                                   const VectorOf<16>::Type& values) {
  sum = _mm512_fmadd_ps(_mm512_set1_ps(factor), values, sum);
}

template <class Body>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma,bmi,bmi2,popcnt"), gnu::flatten]] void with_avx512(
    const Body& body) {
  body(LaneCount<16>{});
}

template <class Body>
[[gnu::target("avx2,fma,bmi,bmi2,popcnt"), gnu::flatten]] void with_avx2(const Body& body) {
  body(LaneCount<8>{});
}
#endif

/// Calls body(LaneCount), compiled with everything that it calls for `lanes` from vector_lanes().
template <class Body>
void with_vectors([[maybe_unused]] int lanes, const Body& body) {
#ifdef __x86_64__
  if (lanes == 16) return with_avx512(body);
  if (lanes == 8) return with_avx2(body);
#endif
  body(LaneCount<4>{});
}

}  // namespace gsyn::cpu
