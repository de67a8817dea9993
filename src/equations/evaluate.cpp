#include "equations/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace gsyn::equations {
namespace {

using Matrix = std::vector<double>;

// factor · a · b + c
Matrix product(double factor, const Matrix& a, const Matrix& b, Matrix c) {
  const auto n = static_cast<std::size_t>(std::sqrt(a.size()));
  for (std::size_t i = 0; i < n * n; ++i) {
    for (std::size_t k = 0; k < n; ++k) c[i] += factor * a[i / n * n + k] * b[k * n + i % n];
  }
  return c;
}

// By a series for M / 2^k, and k doublings. They carry e^M − 1, which keeps its digits where M is small.
Matrix propagator_of(std::span<const double> entries) {
  const auto n = static_cast<std::size_t>(std::sqrt(entries.size()));
  double norm = 0;
  for (const double entry : entries) norm += std::abs(entry);
  const int doublings = std::isfinite(norm) && norm > 0.5 ? std::ilogb(norm) + 2 : 0;
  Matrix scaled(n * n);
  std::ranges::transform(entries, scaled.begin(), [&](double entry) { return std::ldexp(entry, -doublings); });
  Matrix unit(n * n);
  for (std::size_t i = 0; i < n; ++i) unit[i * n + i] = 1;
  Matrix result = unit;
  for (int term = 14; term > 1; --term) result = product(1.0 / term, scaled, result, unit);
  Matrix change = product(1, scaled, result, Matrix(n * n));
  for (int i = 0; i < doublings; ++i) {
    result = product(0.5, result, change, result);
    change = product(1, change, change, product(2, change, unit, Matrix(n * n)));
  }
  return result;
}

double modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

}  // namespace

float nearest_float(double value) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (std::abs(value) > std::numeric_limits<float>::max()) return value > 0 ? infinity : -infinity;
  return static_cast<float>(value);
}

double evaluate(const Node& node, std::span<const double> operands) {
  const double a = operands.empty() ? 0 : operands[0];
  const double b = operands.size() > 1 ? operands[1] : 0;
  // clang-format off
  switch (node.op) {
    case Op::uniform: return 0.5;
    case Op::normal: case Op::chance: case Op::time_modulo: return 0;
    case Op::time_since: case Op::negate: return -a;
    case Op::modulo: return modulo(a, b);
    case Op::single: return nearest_float(a);
    case Op::propagator: return propagator_of(operands)[node.index()];
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::fma: return std::fma(a, b, operands[2]);
    case Op::abs: return std::abs(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::floor: return std::floor(a);
    case Op::round: return std::rint(a);
    case Op::minimum: return std::isnan(b) ? b : std::min(a, b);
    case Op::maximum: return std::isnan(b) ? b : std::max(a, b);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::exprel: return a == 0 ? 1 : std::expm1(a) / a;
    case Op::log: return std::log(a);
    case Op::log2: return std::log2(a);
    case Op::log1p: return std::log1p(a);
    case Op::power: return std::pow(a, b);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::arctan: return std::atan(a);
    case Op::reciprocal: return 1 / a;
    case Op::poisson: case Op::surrogate: case Op::surrogate_truth: return a;
    case Op::select: return a != 0 ? b : operands[2];
    case Op::less: return a < b ? 1 : 0;
    case Op::less_equal: return a <= b ? 1 : 0;
    case Op::equal: return a == b ? 1 : 0;
    case Op::both: return std::min(a, b);
    case Op::either: return std::max(a, b);
    case Op::negation: return 1 - a;
    default: throw std::logic_error("a leaf has no operands to evaluate");
  }
  // clang-format on
}

void Evaluator::run(const std::function<double(const Node&)>& leaf) {
  for (const Id id : order_) {
    const Node& node = (*program_)[id];
    operands_.clear();
    for (const Id operand : node.operands) operands_.push_back(values_[operand]);
    if (node.op == Op::propagator) {
      if (operands_ != matrix_) propagator_ = propagator_of(matrix_ = operands_);
      values_[id] = propagator_[node.index()];
    } else {
      values_[id] =
          node.op <= Op::truth ? node.value : (node.op <= Op::symbol ? leaf(node) : evaluate(node, operands_));
    }
  }
}

}  // namespace gsyn::equations
