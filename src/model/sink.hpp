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
  Index step = 0;                              ///< counted from 1
  std::vector<std::span<const float>> arrays;  ///< of each watch, packed NHWC, for the whole batch
  Index elements = 0;                          ///< of the batch that count; only a probe that follows samples omits any
  std::vector<Index> samples;                  ///< for such a probe, the stored sample of each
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
