#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

/// What a probe sees at one step.
struct Frame {
  Index step = 0;              ///< counted from 1, after any initial step
  Index elements = 0;          ///< of the batch that count; only a probe that follows samples omits any
  std::vector<Index> samples;  ///< for such a probe, the stored sample of each
  /// For each watch with a Measure, the figures of the whole batch.
  std::vector<std::vector<float>> figures{};
  /// For a watch with PackFlags, hands over the place of each active neuron in the packed region, rising.
  std::function<void(const std::function<void(Index)>&)> for_each_active{};
  /// Hands over the next watch without a reduction, in stretches, each with the place of its first value. A region is
  /// packed NHWC for the whole batch, and weights are in PyTorch's order.
  std::function<void(const std::function<void(Index first, std::span<const float>)>&)> read{};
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
  /// What it has counted apart from its files. A checkpoint keeps these, and puts them back.
  virtual std::vector<Index*> counts() { return {}; }
  virtual ProbeResult finish() = 0;
};

/// Creates one of the files that a probe declared. In a resumed run it has what was written up to the checkpoint.
using CreateFile = std::function<OutputFile(const std::string& name)>;

}  // namespace gsyn
