#pragma once

#include <exception>
#include <functional>

namespace gsyn::embed {

/// Asks a host whether to stop. What that throws is kept, since the steps under way must end in order.
class StopRequest {
 public:
  explicit StopRequest(const std::function<bool()>& should_stop) : should_stop_(should_stop) {}

  bool is_made() {
    try {
      return error_ || (should_stop_ && should_stop_());
    } catch (...) {
      error_ = std::current_exception();
      return true;
    }
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const std::function<bool()>& should_stop_;
  std::exception_ptr error_;
};

}  // namespace gsyn::embed
