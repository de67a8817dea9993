#pragma once

// From differential equations to one step.

#include <optional>
#include <string>

#include "equations/program.hpp"

namespace gsyn::equations {

enum class Method { euler, exponential_euler, semi_exact, exact, rk4 };
inline std::vector<std::string> method_names() { return {"euler", "exponential_euler", "semi_exact", "exact", "rk4"}; }

/// dx/dt for some of a program's symbols.
struct System {
  struct Equation {
    std::size_t symbol;
    std::string name;
    Id slope;
    std::optional<Id> unless{};  ///< the condition under which it stays as it was before the step
  };

  Program* program;
  std::vector<Equation> equations{};
  std::size_t time = 0;  ///< the symbol
  Id dt = 0;

  /// Why the method cannot apply, with the equation at fault.
  std::optional<std::pair<std::size_t, std::string>> obstacle(Method method) const;
  Method default_method() const;
  /// Takes the value of each symbol through one step.
  void integrate(Method method, std::vector<Id>& values) const;
};

/// The node with each symbol replaced by its value.
Id substitute(Program& program, Id node, std::span<const Id> values);

}  // namespace gsyn::equations
