#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "formats/file.hpp"

namespace gsyn {

/// What a probe sees at one step.
struct Frame {
  std::span<const float> values;  ///< the probe's region, packed NHWC, for the whole batch
  Index first_sample = 0;         ///< for a probe that follows samples: that of batch element 0
  Index samples = 0;              ///< and the batch elements that hold one
};

struct ProbeResult {
  std::string text;
  std::vector<std::pair<std::string, std::variant<Index, double>>> figures{};
};

/// The host's half of a probe.
class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  virtual void consume(const Frame& frame) = 0;
  /// Makes what was consumed so far readable by others.
  virtual void flush() {}
  virtual ProbeResult finish() = 0;
};

/// Creates one of the files that a probe declared.
using CreateFile = std::function<OutputFile(const std::string& name)>;

}  // namespace gsyn
