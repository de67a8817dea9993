#pragma once

// The types that a tensor can hold, and the arithmetic that goes with each.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "core/index.hpp"
#include "gsyn/types.hpp"

namespace gsyn {

/// IEEE binary16. Both 16-bit types round to nearest, with ties to even.
class Float16 {
 public:
  Float16() = default;

  GSYN_HOST_DEVICE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits_) : "f"(value));
#else
    const float size = std::abs(value);
    const auto word = std::bit_cast<std::uint32_t>(size);
    std::uint32_t rounded = (word - 0x38000000U + 0xFFFU + (word >> 13U & 1U)) >> 13U;
    if (size < 0x1p-14F) rounded = static_cast<std::uint32_t>(std::rint(size * 0x1p24F));
    if (!(size < 65520)) rounded = std::isnan(size) ? 0x7E00 : 0x7C00;
    bits_ = static_cast<std::uint16_t>(rounded | (std::signbit(value) ? 0x8000U : 0U));
#endif
  }

  GSYN_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits_));
    return value;
#else
    const std::uint32_t word = (bits_ & 0x7FFFU) << 13U;
    const float size =
        word >= 0x0F800000U ? std::bit_cast<float>(word | 0x7F800000U) : std::bit_cast<float>(word) * 0x1p112F;
    return (bits_ & 0x8000U) != 0 ? -size : size;
#endif
  }

 private:
  std::uint16_t bits_;
};

/// The upper half of a float.
class BFloat16 {
 public:
  BFloat16() = default;

  GSYN_HOST_DEVICE explicit BFloat16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits_) : "f"(value));
#else
    const auto word = std::bit_cast<std::uint32_t>(value);
    bits_ = std::isnan(value) ? 0x7FC0 : static_cast<std::uint16_t>((word + 0x7FFFU + (word >> 16U & 1U)) >> 16U);
#endif
  }

  GSYN_HOST_DEVICE operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16U); }

 private:
  std::uint16_t bits_;
};

/// The least floating type that holds every T.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double> || std::is_same_v<T, std::int32_t>, double, float>;

/// The nearest T. Integers saturate, and take NaN as their lowest value.
template <class T, class Number>
GSYN_HOST_DEVICE T narrow(Number value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr double lowest = std::numeric_limits<T>::lowest();
    constexpr double highest = std::numeric_limits<T>::max();
    return static_cast<T>(std::rint(std::fmin(std::fmax(static_cast<double>(value), lowest), highest)));
  } else {
    return static_cast<T>(static_cast<Wide<T>>(value));
  }
}

constexpr bool is_floating(ElementType type) { return type >= ElementType::float32 && type <= ElementType::bfloat16; }

GSYN_HOST_DEVICE constexpr Index element_bytes(ElementType type) {
  if (type == ElementType::float64) return 8;
  if (type == ElementType::float16 || type == ElementType::bfloat16) return 2;
  return type == ElementType::int8 ? 1 : 4;
}

// Code that is compiled at run time cannot throw.
#ifndef __CUDACC_RTC__

inline const char* element_name(ElementType type) {
  constexpr std::array names{"float32", "float64", "float16", "bfloat16", "int8", "int32", "unknown"};
  return names.at(std::min(static_cast<std::size_t>(type), names.size() - 1));
}

/// The type of batch normalisation's parameters and statistics.
constexpr ElementType statistics_type(ElementType data) {
  return data == ElementType::float64 ? data : ElementType::float32;
}

/// Returns action(T{}) for the T of a floating type.
template <class Action>
auto with_floating(ElementType type, const Action& action) {
  if (type == ElementType::float32) return action(float{});
  if (type == ElementType::float64) return action(double{});
  if (type == ElementType::float16) return action(Float16{});
  if (type == ElementType::bfloat16) return action(BFloat16{});
  throw std::logic_error("this kernel takes no integers");
}

/// Returns action(T{}) for the T of any type.
template <class Action>
auto with_element(ElementType type, const Action& action) {
  if (type == ElementType::int8) return action(std::int8_t{});
  if (type == ElementType::int32) return action(std::int32_t{});
  return with_floating(type, action);
}

#endif

}  // namespace gsyn
