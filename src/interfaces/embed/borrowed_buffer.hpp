#pragma once

#include <fmt/core.h>

#include "compute/ops/backend.hpp"
#include "core/error.hpp"

namespace gsyn::embed {

/// The views of a delivery's tasks that lie in one of the host's buffers.
class BorrowedBuffer {
 public:
  BorrowedBuffer(const char* argument, Index bytes) : argument_(argument), bytes_(bytes) {}

  void add(const void*& input) { inputs_.push_back(&input); }
  void add(void*& output) { outputs_.push_back(&output); }

  void lend(const float* memory, const Backend& backend) {
    if (memory == lent_ && memory != nullptr) return;
    if (memory == nullptr || address_of(memory) % Layout::vector_bytes != 0)
      refuse(memory, fmt::format("a multiple of {} that is not null", Layout::vector_bytes));
    if (!backend.can_reach(memory)) refuse(memory, "memory of the context's GPU");
    for (const void** input : inputs_) *input = memory;
    for (void** output : outputs_) *output = const_cast<float*>(memory);
    lent_ = memory;
  }

  void require_apart_from(const BorrowedBuffer& other) const {
    if (address_of(lent_) < address_of(other.lent_) + other.bytes_ &&
        address_of(other.lent_) < address_of(lent_) + bytes_)
      refuse(lent_, fmt::format("memory that does not overlap {}", other.argument_));
  }

 private:
  static std::uintptr_t address_of(const float* memory) { return reinterpret_cast<std::uintptr_t>(memory); }

  [[noreturn]] void refuse(const void* memory, const std::string& expected) const {
    throw InputError(fmt::format("deliver: {}: found the address {}, expected {}", argument_, memory, expected));
  }

  const char* argument_;
  Index bytes_;
  const float* lent_ = nullptr;
  std::vector<const void**> inputs_;
  std::vector<void**> outputs_;
};

}  // namespace gsyn::embed
