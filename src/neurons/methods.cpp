#include "neurons/methods.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gsyn::equations {
namespace {

using Symbols = std::set<std::size_t>;

// Each one doubles the work of the exact method.
constexpr std::size_t most_holds = 3;

// 0 where the root has none of the symbols, 1 where it is linear in them, and more otherwise.
int degree(const Program& program, Id root, const Symbols& symbols) {
  constexpr int nonlinear = 2;
  std::map<Id, int> degrees;
  for (const Id id : program.needed_by(std::span(&root, 1))) {
    const Node& node = program[id];
    const auto of = [&](std::size_t operand) { return degrees[node.operands[operand]]; };
    int most = node.op == Op::symbol && symbols.contains(node.index()) ? 1 : 0;
    for (std::size_t i = 0; i < node.operands.size(); ++i) most = std::max(most, of(i));
    const bool keeps = node.operands.empty() || node.op == Op::negate || node.op == Op::add ||
                       node.op == Op::subtract || (node.op == Op::multiply && std::min(of(0), of(1)) == 0) ||
                       (node.op == Op::divide && of(1) == 0) || (node.op == Op::select && of(0) == 0);
    degrees[id] = keeps || most == 0 ? most : nonlinear;
  }
  return degrees[root];
}

// The derivative of a root that is linear in the symbol.
Id factor_of(Program& program, Id root, std::size_t symbol) {
  const Id zero = program.constant(0);
  std::map<Id, Id> factors;
  for (const Id id : program.needed_by(std::span(&root, 1))) {
    const Node node = program[id];
    const auto own = [&](std::size_t i) { return Term{&program, node.operands[i]}; };
    const auto of = [&](std::size_t i) { return Term{&program, factors[node.operands[i]]}; };
    Id& factor = factors[id] = node.op == Op::symbol && node.index() == symbol ? program.constant(1) : zero;
    if (std::ranges::all_of(node.operands, [&](Id operand) { return program.is(factors[operand], 0); })) continue;
    if (node.op == Op::negate) factor = (-of(0)).id;
    if (node.op == Op::add || node.op == Op::subtract) factor = of(0).with(node.op, of(1)).id;
    if (node.op == Op::multiply) factor = (of(0) * own(1) + own(0) * of(1)).id;
    if (node.op == Op::divide) factor = (of(0) / own(1)).id;
    if (node.op == Op::select) factor = own(0).select(of(1), of(2)).id;
  }
  return factors[root];
}

bool has_noise(const Program& program, Id root) {
  return std::ranges::any_of(program.needed_by(std::span(&root, 1)), [&](Id id) { return program[id].draws(); });
}

// The terms of a sum that follow from parameters alone.
Id fixed_part(Program& program, Id root) {
  const Id zero = program.constant(0);
  std::map<Id, Id> parts;
  for (const Id id : program.needed_by(std::span(&root, 1))) {
    Node node = program[id];
    const bool is_linear = node.op == Op::negate || node.op == Op::add || node.op == Op::subtract ||
                           ((node.op == Op::multiply || node.op == Op::divide) && program[node.operands[1]].fixed);
    for (Id& operand : node.operands) operand = parts[operand];
    parts[id] =
        node.fixed
            ? id
            : (is_linear && (node.op != Op::divide || !program.is(node.operands[0], 0)) ? program.make(node) : zero);
  }
  return parts[root];
}

/// Which variables' changes bear on which within a step.
class Coupling {
 public:
  /// With `only_fixed`, a variable bears on another only through a fixed factor.
  Coupling(const System& system, bool only_fixed) : program_(*system.program) {
    Program& program = *system.program;
    for (const System::Equation& row : system.equations) {
      std::vector<Id>& own = factors_.emplace_back();
      for (const System::Equation& column : system.equations) {
        const int power = degree(program, row.slope, {column.symbol});
        const Id factor = power == 1 ? factor_of(program, row.slope, column.symbol) : program.constant(0);
        own.push_back(only_fixed ? fixed_part(program, factor) : factor);
      }
    }
  }

  Id factor(std::size_t row, std::size_t column) const { return factors_[row][column]; }

  /// The variable and those that reach it, in order, so that variables which reach each other share one matrix.
  std::vector<std::size_t> sources_of(std::size_t variable) const {
    std::vector<std::size_t> group{variable};
    for (std::size_t done = 0; done < group.size(); ++done) {
      for (std::size_t other = 0; other < factors_.size(); ++other) {
        if (std::ranges::count(group, other) == 0 && !program_.is(factors_[group[done]][other], 0))
          group.push_back(other);
      }
    }
    std::ranges::sort(group);
    return group;
  }

  bool has_loop() const {
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      const std::vector<std::size_t> group = sources_of(i);
      if (std::ranges::any_of(group, [&](std::size_t j) { return j != i && !program_.is(factors_[j][i], 0); }))
        return true;
    }
    return false;
  }

 private:
  const Program& program_;
  std::vector<std::vector<Id>> factors_;
};

// Those under which others of the group stand still while this variable goes on.
std::vector<Id> holds_in(const System& system, const std::vector<std::size_t>& group, std::size_t variable) {
  std::set<Id> conditions;
  for (const std::size_t other : group) {
    const std::optional<Id> unless = system.equations[other].unless;
    if (unless && unless != system.equations[variable].unless) conditions.insert(*unless);
  }
  return {conditions.begin(), conditions.end()};
}

/// Each method gives the change of every variable in a step.
class Integrator {
 public:
  Integrator(const System& system, const std::vector<Id>& values)
      : system_(system), program_(*system.program), values_(values), dt_{system.program, system.dt} {}

  std::vector<Term> euler() const {
    std::vector<Term> changes = slopes(values_);
    for (Term& change : changes) change = change * dt_;
    return changes;
  }

  std::vector<Term> exponential_euler() const {
    std::vector<Term> changes = euler();
    for (std::size_t i = 0; i < changes.size(); ++i) changes[i] = changes[i] * entry(i, i).with(Op::exprel);
    return changes;
  }

  // With dx/dt = A · x + b, the change is (e^(A · dt) − 1) / (A · dt) times that of Euler's method. What varies of a
  // variable's own factor is left to exponential Euler.
  std::vector<Term> exact() const {
    const Coupling coupling(system_, true);
    std::vector<Term> plain = euler();
    for (std::size_t i = 0; i < plain.size(); ++i) {
      const Id own = factor_of(program_, system_.equations[i].slope, system_.equations[i].symbol);
      if (!program_[own].fixed)
        plain[i] = plain[i] * ((bound(own) - term(coupling.factor(i, i))) * dt_).with(Op::exprel);
    }
    std::vector<Term> changes = exponential_euler();
    for (std::size_t i = 0; i < changes.size(); ++i) {
      const std::vector<std::size_t> group = coupling.sources_of(i);
      if (group.size() > 1) changes[i] = coupled_change(coupling, plain, i, group, holds_in(system_, group, i));
    }
    return changes;
  }

  std::vector<Term> rk4() const {
    const auto after = [this](const std::vector<Term>& earlier, double share) {
      std::vector<Id> moved = values_;
      const Term step = dt_ * dt_(share);
      moved[system_.time] = (term(moved[system_.time]) + step).id;
      for (std::size_t i = 0; i < earlier.size(); ++i) {
        const System::Equation& equation = system_.equations[i];
        const Term old = term(values_[equation.symbol]);
        const Term next = old + earlier[i] * step;
        moved[equation.symbol] = (equation.unless ? term(*equation.unless).select(old, next) : next).id;
      }
      return slopes(moved);
    };
    std::vector<Term> changes = slopes(values_);
    const std::vector<Term> second = after(changes, 0.5);
    const std::vector<Term> third = after(second, 0.5);
    const std::vector<Term> fourth = after(third, 1);
    for (std::size_t i = 0; i < changes.size(); ++i)
      changes[i] = (changes[i] + fourth[i] + (second[i] + third[i]) * dt_(2)) * (dt_ / dt_(6));
    return changes;
  }

 private:
  Term term(Id id) const { return {&program_, id}; }
  Term bound(Id id) const { return term(substitute(program_, id, values_)); }

  std::vector<Term> slopes(const std::vector<Id>& values) const {
    std::vector<Term> all;
    all.reserve(system_.equations.size());
    for (const System::Equation& equation : system_.equations)
      all.push_back(term(substitute(program_, equation.slope, values)));
    return all;
  }

  // A variable that is held is an input to the others, and so leaves the group.
  Term coupled_change(const Coupling& coupling, const std::vector<Term>& plain, std::size_t variable,
                      std::vector<std::size_t> group, std::vector<Id> holds) const {
    if (!holds.empty()) {
      const Id condition = holds.back();
      holds.pop_back();
      const Term free = coupled_change(coupling, plain, variable, group, holds);
      std::erase_if(group, [&](std::size_t i) { return system_.equations[i].unless == condition; });
      return term(condition).select(coupled_change(coupling, plain, variable, group, holds), free);
    }
    std::vector<Id> matrix;
    for (const std::size_t row : group) {
      for (const std::size_t column : group) matrix.push_back((term(coupling.factor(row, column)) * dt_).id);
    }
    std::size_t place = (std::ranges::find(group, variable) - group.begin()) * group.size();
    Term change = dt_(0);
    for (const std::size_t source : group)
      change = change + plain[source] * term(program_.make(Op::propagator, matrix, static_cast<double>(place++)));
    return change;
  }

  // Of A · dt.
  Term entry(std::size_t row, std::size_t column) const {
    return bound(factor_of(program_, system_.equations[row].slope, system_.equations[column].symbol)) * dt_;
  }

  const System& system_;
  Program& program_;
  const std::vector<Id>& values_;
  Term dt_;
};

}  // namespace

Id substitute(Program& program, Id node, std::span<const Id> values) {
  return program.rewrite(program, std::span(&node, 1), [&](const Node& own, Id /*old*/) {
    return own.op == Op::symbol ? values[own.index()] : program.make(own);
  })[0];
}

std::optional<std::pair<std::size_t, std::string>> System::obstacle(Method method) const {
  const auto refusal = [&](std::size_t i, const std::string& problem) {
    return std::pair(i, fmt::format("d{}/dt {}", equations[i].name, problem));
  };
  Symbols all;
  for (const Equation& equation : equations) all.insert(equation.symbol);
  for (std::size_t i = 0; i < equations.size(); ++i) {
    const Equation& equation = equations[i];
    if (method == Method::rk4 && has_noise(*program, equation.slope)) return refusal(i, "has noise");
    if (method == Method::euler || method == Method::rk4) continue;
    if (degree(*program, equation.slope, {equation.symbol}) > 1) return refusal(i, "is not linear in " + equation.name);
    if (method == Method::exact && degree(*program, equation.slope, all) > 1)
      return refusal(i, "is not linear in the states");
  }
  if (method != Method::exact && method != Method::semi_exact) return std::nullopt;
  const Coupling coupling(*this, method == Method::semi_exact);
  for (std::size_t i = 0; i < equations.size(); ++i) {
    const std::vector<std::size_t> group = coupling.sources_of(i);
    if (holds_in(*this, group, i).size() > most_holds)
      return refusal(i, fmt::format("rests on equations with more than {} conditions after unless", most_holds));
    for (std::size_t k = 0; group.size() > 1 && k < group.size() * group.size(); ++k) {
      const std::size_t row = group[k / group.size()];
      const std::size_t column = group[k % group.size()];
      if (!(*program)[coupling.factor(row, column)].fixed)
        return refusal(row, fmt::format("multiplies {} by something that changes", equations[column].name));
    }
  }
  return std::nullopt;
}

Method System::default_method() const {
  // Noise in a state's own factor would not be Itô's within an exponential.
  const auto has_noisy_factor = [this](const Equation& each) {
    return has_noise(*program, factor_of(*program, each.slope, each.symbol));
  };
  if (obstacle(Method::exponential_euler) || std::ranges::any_of(equations, has_noisy_factor)) return Method::euler;
  if (!obstacle(Method::exact)) return Method::exact;
  // Exponential Euler would slow states that pull at each other, as compartments do.
  return Coupling(*this, true).has_loop() && !obstacle(Method::semi_exact) ? Method::semi_exact
                                                                           : Method::exponential_euler;
}

void System::integrate(Method method, std::vector<Id>& values) const {
  const Integrator integrator(*this, values);
  program->loose = true;
  const std::array methods{&Integrator::euler, &Integrator::exponential_euler, &Integrator::exact, &Integrator::exact,
                           &Integrator::rk4};
  const std::vector<Term> changes = (integrator.*methods[static_cast<std::size_t>(method)])();
  for (std::size_t i = 0; i < changes.size(); ++i)
    values[equations[i].symbol] = program->make(Op::add, {values[equations[i].symbol], changes[i].id});
  program->loose = false;
}

}  // namespace gsyn::equations
