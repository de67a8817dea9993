#pragma once

// The functions of equations, in float32. The libraries' round differently on the CPU and the GPU, and keep CPU loops
// from being vectorised. Code that is compiled at run time takes this file too, so it includes no standard header.

#include "core/philox.hpp"

namespace gsyn::maths {

#ifdef __CUDA_ARCH__
using Truth = bool;
GSYN_INLINE unsigned bits_of(float value) { return __float_as_uint(value); }
GSYN_INLINE float float_of(unsigned bits) { return __uint_as_float(bits); }
GSYN_INLINE Truth truth(bool condition) { return condition; }
GSYN_INLINE Truth negation(Truth condition) { return !condition; }
GSYN_INLINE float select(Truth condition, float yes, float no) { return condition ? yes : no; }
#define GSYN_EXACT(function) ::function
#else
/// All bits or none. g++ does not vectorise loops in which several branches share a condition.
using Truth = unsigned;
GSYN_INLINE unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }
GSYN_INLINE float float_of(unsigned bits) { return __builtin_bit_cast(float, bits); }
GSYN_INLINE Truth truth(bool condition) { return -static_cast<unsigned>(condition); }
GSYN_INLINE Truth negation(Truth condition) { return ~condition; }
GSYN_INLINE float select(Truth condition, float yes, float no) {
  return float_of((bits_of(yes) & condition) | (bits_of(no) & ~condition));
}
#define GSYN_EXACT(function) __builtin_##function
#endif

// IEEE 754 fixes the results of these.
GSYN_INLINE float fma(float a, float b, float c) { return GSYN_EXACT(fmaf)(a, b, c); }
GSYN_INLINE float abs(float x) { return GSYN_EXACT(fabsf)(x); }
GSYN_INLINE float sqrt(float x) { return GSYN_EXACT(sqrtf)(x); }
GSYN_INLINE float floor(float x) { return GSYN_EXACT(floorf)(x); }
GSYN_INLINE float round(float x) { return GSYN_EXACT(rintf)(x); }
GSYN_INLINE double whole_part(double x) { return GSYN_EXACT(floor)(x); }
#undef GSYN_EXACT

GSYN_INLINE float negate(float x) { return -x; }
GSYN_INLINE float add(float a, float b) { return a + b; }
GSYN_INLINE float subtract(float a, float b) { return a - b; }
GSYN_INLINE float multiply(float a, float b) { return a * b; }
GSYN_INLINE float divide(float a, float b) { return a / b; }
GSYN_INLINE Truth less(float a, float b) { return truth(a < b); }
GSYN_INLINE Truth less_equal(float a, float b) { return truth(a <= b); }
GSYN_INLINE Truth equal(float a, float b) { return truth(a == b); }
GSYN_INLINE float surrogate(float value, float /*x*/, float /*slope*/) { return value; }
GSYN_INLINE Truth surrogate_truth(Truth value, float /*x*/, float /*slope*/) { return value; }
GSYN_INLINE Truth both(Truth a, Truth b) { return a & b; }
GSYN_INLINE Truth either(Truth a, Truth b) { return a | b; }

/// It is 0 for a finite value alone.
GSYN_INLINE unsigned not_finite_bits(float value) { return bits_of(value - value); }

// NaN wins, and −0 is less than 0.
#ifdef __CUDA_ARCH__
GSYN_INLINE float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
GSYN_INLINE float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
GSYN_INLINE float minimum(float a, float b) { return float_of(bits_of(a < b ? a : b) | bits_of(b < a ? b : a)); }
GSYN_INLINE float maximum(float a, float b) { return -minimum(-a, -b); }
#endif

/// Neither bound may be 0 or NaN, which makes it cheaper on a CPU.
GSYN_INLINE float clamped(float x, float least, float most) {
#ifdef __CUDA_ARCH__
  return minimum(maximum(x, least), most);
#else
  return select(less(x, least), least, select(less(most, x), most, x));
#endif
}

GSYN_INLINE float polynomial(float /*x*/, float last) { return last; }
/// The factors start with that of x⁰.
template <class... Rest>
GSYN_INLINE float polynomial(float x, float first, Rest... rest) {
  return fma(x, polynomial(x, rest...), first);
}

/// For sizes from 1e-37 to 1e37. A GPU's division has a branch, which this has not.
GSYN_INLINE float reciprocal(float x) {
  float y = float_of(0x7EF311C7U - bits_of(x));
  const float error = fma(-x, y, 1);
  y = fma(y, fma(error, error, error), y);
  return fma(y, fma(-x, y, 1), y);
}

/// Adding it leaves the nearest whole number in the lowest bits.
constexpr float rounder = 0x1.8p23F;
/// ln 2 in two parts.
constexpr float ln2_high = 0.693359375F;
constexpr float ln2_low = -2.12194440e-4F;

/// e^x as power · (1 + rest · slope). It is 0 below x = -88, and constant above 88.
struct Exponential {
  float power;
  float rest;
  float slope;

  GSYN_INLINE static Exponential of(float x) {
    x = clamped(x, -88, 88);
    const float shifted = fma(x, 1.44269504F, rounder);
    const float twos = shifted - rounder;
    const float rest = fma(twos, -ln2_low, fma(twos, -ln2_high, x));
    return {float_of((bits_of(shifted) + 127U) << 23U), rest,
            polynomial(rest, 1.0F, 0.5F, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040)};
  }

  GSYN_INLINE float plus(float addend) const { return fma(power, rest * slope, power + addend); }
};

GSYN_INLINE float exp(float x) {
  const Exponential e = Exponential::of(x);
  return fma(e.power, e.rest * e.slope, e.power);
}
GSYN_INLINE float expm1(float x) { return Exponential::of(x).plus(-1); }
GSYN_INLINE float exprel(float x) {
  const Exponential e = Exponential::of(x);
  return select(equal(e.power, 1), e.slope, e.plus(-1) * reciprocal(x));
}

/// ln x as twos · ln 2 + rest, for a finite x above 0.
struct Logarithm {
  float twos;
  float rest;

  GSYN_INLINE static Logarithm of(float x) {
    const Truth is_tiny = less(x, 0x1p-126F);
    // The mantissa comes to lie between the roots of 1/2 and 2.
    const unsigned shifted = bits_of(select(is_tiny, x * 0x1p24F, x)) - 0x3F3504F3U;
    const float mantissa = float_of((shifted & 0x7FFFFFU) + 0x3F3504F3U);
    const float s = (mantissa - 1) * reciprocal(mantissa + 1);
    return {static_cast<float>(static_cast<int>(shifted) >> 23) - select(is_tiny, 24, 0),
            s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9)};
  }

  /// Any logarithm of any x, given its value for the ordinary ones.
  GSYN_INLINE static float completed(float x, float ordinary) {
    const float infinity = float_of(0x7F800000U);
    const float special = select(equal(x, 0), -infinity, select(less(0, x), x, float_of(0x7FC00000U)));
    return select(both(less(0, x), less(x, infinity)), ordinary, special);
  }
};

GSYN_INLINE float log(float x) {
  const Logarithm l = Logarithm::of(x);
  return Logarithm::completed(x, fma(l.twos, ln2_high, fma(l.twos, ln2_low, l.rest)));
}

GSYN_INLINE float log2(float x) {
  const Logarithm l = Logarithm::of(x);
  return Logarithm::completed(x, fma(l.rest, 1.44269504F, l.twos));
}

GSYN_INLINE float log1p(float x) {
  const float sum = 1 + x;
  return log(sum) + select(less(abs(x), 1), (x - (sum - 1)) * reciprocal(sum), 0);
}

/// For an x of 0 or more. Powers of two are exact.
GSYN_INLINE float positive_power(float x, float y) {
  const Logarithm l = Logarithm::of(x);
  const float total = y * log2(x);
  const float shifted = total + rounder;
  const float rest = fma(y, l.rest, fma(y, l.twos, rounder - shifted) * 0.693147181F);
  return select(less(abs(total), 127), exp(rest) * float_of((bits_of(shifted) + 127U) << 23U),
                select(less(0, total), 0x1p127F, select(less(total, 0), 0, total)));
}

/// Small whole exponents go by products, so that 3 ** 2 is 9.
GSYN_INLINE float power(float x, float y) {
  const Truth is_whole = equal(y, round(y));
  const Truth is_odd = both(is_whole, negation(equal(y / 2, round(y / 2))));
  const float size = positive_power(abs(x), y);
  const float of_negative = select(is_whole, select(is_odd, -size, size), float_of(0x7FC00000U));
  const unsigned bits = bits_of(abs(y) + rounder);
  const float square = x * x;
  const float product = select(truth((bits & 1U) != 0), x, 1) * select(truth((bits & 2U) != 0), square, 1) *
                        select(truth((bits & 4U) != 0), square * square, 1);
  return select(both(is_whole, less(abs(y), 8)), select(less(y, 0), 1 / product, product),
                select(less(x, 0), of_negative, size));
}

/// sin(x + π · shift), for a shift of 0 or 1/2.
GSYN_INLINE float shifted_sine(float x, float shift) {
  const float shifted = fma(x, 0.318309886F, shift) + rounder;
  const float halves = (shifted - rounder) - shift;
  const float rest = fma(halves, 3.43024902e-15F, fma(halves, 8.74227766e-8F, fma(halves, -3.14159274F, x)));
  const float r = clamped(rest, -2, 2);
  const float sine = r * polynomial(r * r, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800,
                                    1.60590438e-10F);
  return float_of(bits_of(sine) ^ bits_of(shifted) << 31U);
}
GSYN_INLINE float sin(float x) { return shifted_sine(x, 0); }
GSYN_INLINE float cos(float x) { return shifted_sine(x, 0.5F); }

GSYN_INLINE float arctan(float x) {
  const float size = abs(x);
  const Truth is_small = less(size, 0.414213562F);
  const Truth is_large = less(2.41421356F, size);
  const float r =
      select(is_small, size, select(is_large, -1, size - 1)) / select(is_small, 1, select(is_large, size, size + 1));
  const float series =
      polynomial(r * r, 1.0F, -1.0F / 3, 0.2F, -1.0F / 7, 1.0F / 9, -1.0F / 11, 1.0F / 13, -1.0F / 15, 1.0F / 17);
  const float angle = fma(r, series, select(is_small, 0, select(is_large, 1.57079633F, 0.785398163F)));
  return select(less(x, 0), -angle, angle);
}

/// Which neuron is being updated, and when.
struct Site {
  long step;  ///< since the sample appeared
  long sample;
  long neuron;  ///< in NHWC order within the whole layer
  unsigned long key;
  double time;  ///< at the step's start
  double dt;
};

/// Each four draws of a neuron have a key of their own.
GSYN_INLINE unsigned long key_of(const Site& site, int draw) { return site.key + 0x9E3779B97F4A7C15UL * (draw / 4); }

/// From 0 to just below 1, in steps of 2^-32 near 0.
GSYN_INLINE float uniform_of(unsigned word) {
  return static_cast<float>(word < 0xFFFFFF00U ? word : 0xFFFFFF00U) * 0x1p-32F;
}
GSYN_INLINE float uniform(const Site& site, int draw) {
  return uniform_of(random_words(key_of(site, draw), site.step, site.sample, site.neuron)[draw % 4]);
}

/// The bits of a `normal` or a `chance`.
GSYN_INLINE unsigned word(const Site& site, int draw) {
  return random_word(key_of(site, draw), site.step, site.sample, site.neuron);
}

/// Inverts the distribution, to about 1e-6, by two least-squares fits. Its 32 bits reach 6.2 deviations.
GSYN_INLINE float normal(unsigned word) {
  // Of 2^31 times the chance of a larger size.
  const unsigned bits = bits_of(static_cast<float>(static_cast<int>((word & 0x7FFFFFFFU) | 1U)));
  const float m = float_of((bits & 0x7FFFFFU) | 0x3F800000U) - 1;
  const float log_ratio = polynomial(m, 1.44266404F, -0.720515411F, 0.473112609F, -0.324613985F, 0.19238113F,
                                     -0.0781550683F, 0.0151269392F);
  const float halvings = fma(-m, log_ratio, (0x1p23F + 158) - float_of(bits >> 23U | 0x4B000000U));
  const float size = halvings *
                     polynomial(halvings, 0.868691678F, 0.720451733F, 0.126444184F, 0.00436267478F, 1.3625828e-05F) *
                     reciprocal(polynomial(halvings, 1.0F, 1.17545795F, 0.348529909F, 0.0257242405F, 0.00031470361F));
  return float_of(bits_of(size) ^ (word & 0x80000000U));
}

GSYN_INLINE Truth chance(unsigned word, float probability) { return truth(is_chance(word, probability)); }

/// A Poisson count of a small mean, which inverts the distribution. It walks down the upper tail, where small uniform
/// draws resolve small chances.
struct PoissonWalk {
  static constexpr float mean_limit = 32;

  float tail;
  float term;
  float count;

  GSYN_INLINE static PoissonWalk of(float mean) { return {-expm1(-mean), exp(-mean), 0}; }
  GSYN_INLINE Truth goes_on(float mean, float uniform) const {
    return both(less(uniform, tail), either(less_equal(count, mean), less(0x1p-26F, term)));
  }
  GSYN_INLINE PoissonWalk next(float mean) const {
    const float next_term = term * (mean * reciprocal(count + 1));
    return {tail - next_term, next_term, count + 1};
  }
};

/// That of a large mean takes the expansion of its quantiles around the normal distribution's (Giles, 2016).
GSYN_INLINE float large_poisson(float mean, float normal) {
  const float root = sqrt(mean);
  const float square = normal * normal;
  const float skew = polynomial(square, 1.0F / 3, 1.0F / 6) - normal * polynomial(square, 1.0F / 36, 1.0F / 72) / root +
                     polynomial(square, -8.0F / 405, 7.0F / 810, 1.0F / 270) / mean;
  const float count = floor(mean + fma(root, normal, skew));
  return select(less(count, 0), 0, count);
}

/// From a uniform and a normal draw.
GSYN_INLINE float poisson(float mean, float uniform, float normal) {
  if (!(mean < PoissonWalk::mean_limit)) return large_poisson(mean, normal);
  PoissonWalk walk = PoissonWalk::of(mean);
  while (walk.goes_on(mean, uniform) != 0) walk = walk.next(mean);
  return walk.count;
}

/// A time within this share of a step from a point of the grid lies on it.
constexpr double grid_tolerance = 1e-6;

/// t − (high + low), in double, so that a time on the grid gives exactly 0.
GSYN_INLINE float time_since(const Site& site, float high, float low) {
  const double since = site.time - (static_cast<double>(high) + low);
  const double near = grid_tolerance * site.dt;
  return since < near && since > -near ? 0 : static_cast<float>(since);
}

/// Likewise (t − start) % period.
GSYN_INLINE float time_modulo(const Site& site, float high, float low, float period_high, float period_low) {
  const double since = site.time - (static_cast<double>(high) + low);
  const double period = static_cast<double>(period_high) + period_low;
  const double near = grid_tolerance * site.dt;
  const double periods = whole_part((since + near) / period);
  const double rest = periods == 0 ? since : since - period * periods;
  return rest < near && rest > -near ? 0 : static_cast<float>(rest);
}

/// Decaying states would stick among the subnormal numbers, on which CPUs are very slow. So before every 32nd step of
/// a sample, the tiny ones become 0.
GSYN_INLINE bool flushes_before(long step) { return (step & 31) == 0; }
constexpr float least_kept = 0x1p-100F;
GSYN_INLINE float flushed(float state) { return select(less(abs(state), least_kept), 0, state); }

}  // namespace gsyn::maths
