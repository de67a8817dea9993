#pragma once

// Equations in double, on the host.

#include "equations/program.hpp"

namespace gsyn::equations {

/// Infinite beyond float32's range.
float nearest_float(double value);

/// Of a node that is no leaf. Conditions are 0 or 1, the time is 0, and draws give a typical value.
double evaluate(const Node& node, std::span<const double> operands);

/// Evaluates the same roots for one set of leaves after another.
class Evaluator {
 public:
  Evaluator(const Program& program, std::span<const Id> roots)
      : program_(&program), order_(program.needed_by(roots)), values_(program.size()) {}

  /// `leaf` gives each parameter, channel and state.
  void run(const std::function<double(const Node&)>& leaf);
  double operator[](Id id) const { return values_[id]; }

 private:
  const Program* program_;
  std::vector<Id> order_;
  std::vector<double> values_;
  std::vector<double> operands_;
  // The entries of a propagator follow each other, and share its work.
  std::vector<double> matrix_;
  std::vector<double> propagator_;
};

}  // namespace gsyn::equations
