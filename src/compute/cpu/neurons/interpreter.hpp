#pragma once

#include <array>

#include "compute/cpu/neurons/run.hpp"
#include "equations/step.hpp"

namespace gsyn::cpu {

/// Runs a step without a compiler. Each instruction takes a whole Run, in vectors.
class Interpreter {
 public:
  explicit Interpreter(const equations::Step& step);

  unsigned operator()(const Run& run, int lanes) const;

 private:
  struct Instruction {
    equations::Op op;
    std::size_t index;  ///< of a leaf or a draw
    float constant;
    std::array<std::size_t, 4> operands;
    std::size_t slot;  ///< where its values go. One is used again when nothing needs what it holds.
  };

  static void execute(const Instruction& instruction, const Run& run, float* slots);

  std::vector<Instruction> instructions_;
  std::vector<std::size_t> results_;  // their slots
  std::size_t slot_count_ = 0;
  std::size_t channel_count_;
  bool spikes_;
};

}  // namespace gsyn::cpu
