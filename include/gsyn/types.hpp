#pragma once

#include <stdexcept>

namespace gsyn {

enum class Device { cpu, cuda };

enum class ElementType { float32, float64, float16, bfloat16, int8, int32 };

/// Thrown where a device is asked for and is absent. The message gives the reason.
class DeviceUnavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gsyn
