#pragma once

// The libraries' exponentials round differently on the CPU and the GPU, and keep CPU loops from being vectorised.

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/host_device.hpp"

namespace gsyn {

/// e^x as power · (1 + excess), within a few roundings from x = -87 to 88. It is constant beyond those.
struct Exponential {
  float power;
  float excess;

  GSYN_HOST_DEVICE static Exponential of(float x) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest whole number in the lowest bits
    x = x < -87 ? -87 : (x > 88 ? 88 : x);
    const float shifted = x * 1.44269504F + rounder;
    const float twos = shifted - rounder;
    // ln 2 in two parts, of which the first has few enough bits for an exact product.
    const float r = x - twos * 0.693359375F + twos * 2.12194440e-4F;
    const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    return {std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127U) << 23U),
            r + r * r * (0.5F + r * (1.0F / 6 + r * tail))};
  }

  GSYN_HOST_DEVICE float value() const { return power + power * excess; }
  GSYN_HOST_DEVICE float less_one() const { return (power - 1) + power * excess; }
};

/// One step of a decay. It ends at zero before the subnormal numbers, on which CPUs are very slow.
GSYN_HOST_DEVICE inline float decayed(float value, float factor) {
  const float next = value * factor;
  return std::abs(next) < 0x1p-100F ? 0.0F : next;
}

}  // namespace gsyn
