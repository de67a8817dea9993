#pragma once

// The form of all equations: scalar, straight-line code in which each value is computed once. It has no loops and no
// branches, so a derivative is one more pass over its nodes.

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

namespace gsyn::equations {

/// The ops that maths.hpp has under the same name, with the same operands.
#define GSYN_PURE_OPS(each)                                                                                        \
  each(negate) each(add) each(subtract) each(multiply) each(divide) each(fma) each(abs) each(sqrt) each(floor)     \
      each(round) each(minimum) each(maximum) each(exp) each(expm1) each(exprel) each(log) each(log2) each(log1p)  \
          each(power) each(sin) each(cos) each(arctan) each(reciprocal) each(poisson) each(select) each(surrogate) \
              each(less) each(less_equal) each(equal) each(surrogate_truth) each(both) each(either) each(negation)

enum class Op : std::uint8_t {
  constant,
  truth,        ///< a constant condition
  parameter,    ///< a double that only the host sees
  coefficient,  ///< a float that a kernel is given
  channel,
  state,
  symbol,  ///< stands for a variable until a statement is bound to the values of its moment
  // These take the Site first.
  uniform,
  normal,
  chance,
  time_since,
  time_modulo,
  // No kernel sees these.
  modulo,
  single,      ///< the nearest float
  propagator,  ///< an entry of (e^M − 1) / M, for the square matrix of its operands
#define GSYN_NAME(name) name,
  GSYN_PURE_OPS(GSYN_NAME)
#undef GSYN_NAME
};

/// Of an op that maths.hpp has.
std::string_view name_of(Op op);

/// A node's place in its program. Operands come before their users.
using Id = std::uint32_t;

struct Node {
  Op op = Op::constant;
  std::vector<Id> operands{};
  double value = 0;    ///< of a constant; otherwise which leaf, draw or entry it is
  bool loose = false;  ///< whether it may round otherwise than it is written
  bool fixed = false;  ///< whether it follows from parameters and constants alone

  std::size_t index() const { return static_cast<std::size_t>(value); }
  bool is_condition() const { return op == Op::truth || op == Op::chance || op >= Op::less; }
  /// Whether it is its first operand, with a gradient for the second that the third gives the slope of.
  bool is_surrogate() const { return op == Op::surrogate || op == Op::surrogate_truth; }
  /// Whether its draw takes one of the four words that neighbouring neurons share.
  bool draws_word() const { return op == Op::normal || op == Op::chance; }
  bool draws() const { return op >= Op::uniform && op <= Op::chance; }
  bool reads_site() const { return op >= Op::uniform && op <= Op::time_modulo; }
};

/// It simplifies each node as it is made, and makes none twice. Conditions and numbers are converted as in Python.
class Program {
 public:
  static constexpr std::size_t most_nodes = 100'000;

  /// With `in_floats`, constants are folded only where a kernel would get the same bits.
  explicit Program(bool in_floats = false) : in_floats_(in_floats) {}

  Id constant(double value) { return keep({Op::constant, {}, value}); }
  Id truth(bool value) { return keep({Op::truth, {}, value ? 1.0 : 0.0}); }
  Id leaf(Op op, std::size_t index) { return keep({op, {}, static_cast<double>(index)}); }
  /// Throws InputError past `most_nodes`.
  Id make(Op op, std::vector<Id> operands, double value = 0);
  Id make(const Node& node) { return make(node.op, node.operands, node.value); }
  Id as_number(Id id);
  Id as_condition(Id id);

  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }
  bool is(Id id, double value) const { return nodes_[id].op <= Op::truth && nodes_[id].value == value; }
  /// The nodes that the roots need, in order.
  std::vector<Id> needed_by(std::span<const Id> roots) const;

  /// Gives a node's replacement. The node's operands are already replaced, and `old` is its place in the original.
  using Rule = std::function<Id(const Node& node, Id old)>;
  /// Makes the roots of `from`, which may be this program, anew in this one.
  std::vector<Id> rewrite(const Program& from, std::span<const Id> roots, const Rule& rule);

  bool loose = false;  ///< of the nodes that are made now

 private:
  Id keep(Node node);
  Id simplified(const Node& node);

  bool in_floats_;
  std::vector<Node> nodes_;
  std::map<std::tuple<Op, std::vector<Id>, std::uint64_t, bool>, Id> known_;
};

/// A node with its program, so that formulas can be written as such.
struct Term {
  Program* program;
  Id id;

  Term operator()(double value) const { return {program, program->constant(value)}; }
  Term with(Op op, const auto&... others) const { return {program, program->make(op, {id, others.id...})}; }
  const Node& node() const { return (*program)[id]; }

  Term operator-() const { return with(Op::negate); }
  Term operator+(Term other) const { return with(Op::add, other); }
  Term operator-(Term other) const { return with(Op::subtract, other); }
  Term operator*(Term other) const { return with(Op::multiply, other); }
  Term operator/(Term other) const { return with(Op::divide, other); }
  Term operator<(Term other) const { return with(Op::less, other); }
  Term select(Term yes, Term no) const { return with(Op::select, yes, no); }
};

}  // namespace gsyn::equations
