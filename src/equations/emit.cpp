#include <fmt/format.h>

#include <bit>

#include "equations/evaluate.hpp"
#include "equations/step.hpp"

namespace gsyn::equations {
namespace {

std::string call_of(const Node& node, const std::function<std::string(const Node&)>& leaf) {
  std::vector<std::string> arguments;
  if (node.reads_site()) arguments.push_back(node.draws_word() ? leaf(node) : "site");
  if (node.op == Op::uniform) arguments.push_back(std::to_string(node.index()));
  for (const Id operand : node.operands) arguments.push_back(fmt::format("v{}", operand));
  return fmt::format("maths::{}({})", name_of(node.op), fmt::join(arguments, ", "));
}

}  // namespace

std::string emit(const Step& step, const std::function<std::string(const Node&)>& leaf) {
  const auto expression = [&](const Node& node) {
    if (node.op == Op::truth) return fmt::format("maths::truth({})", node.value != 0);
    if (node.op == Op::constant)
      return fmt::format("maths::float_of({:#x}U)", std::bit_cast<std::uint32_t>(nearest_float(node.value)));
    if (node.op == Op::poisson) {
      // Compilers would make the normal draw even where the mean is small.
      return fmt::format(
          "v{0} < maths::PoissonWalk::mean_limit ? maths::poisson(v{0}, v{1}, 0) : maths::large_poisson(v{0}, {2})",
          node.operands[0], node.operands[1], call_of(step.program[node.operands[2]], leaf));
    }
    return node.op <= Op::symbol ? leaf(node) : call_of(node, leaf);
  };
  std::string text;
  for (const Id id : step.order())
    text += fmt::format("    [[maybe_unused]] const auto v{} = {};\n", id, expression(step.program[id]));
  return text;
}

}  // namespace gsyn::equations
