#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "neurons/syntax.hpp"

namespace gsyn::equations {
namespace {

using Terms = std::vector<Term>;

Term raised(Term x, Term y) {
  constexpr double most_factors = 64;
  const double exponent = y.node().value;
  if (y.node().op != Op::constant || x.node().fixed) return x.with(Op::power, y);
  if (exponent == 0.5) return x.with(Op::sqrt);
  if (exponent != std::floor(exponent) || std::abs(exponent) > most_factors) return x.with(Op::power, y);
  Term result = x(1);
  for (auto left = static_cast<int>(std::abs(exponent)); left > 0; left /= 2, x = x * x) {
    if (left % 2 == 1) result = result * x;
  }
  return exponent < 0 ? x(1) / result : result;
}

Term clip(Term x, Term least, Term most) { return x.with(Op::maximum, least).with(Op::minimum, most); }
Term ceiling(Term x) { return x(0) - (-x).with(Op::floor); }
Term arcsin(Term x) { return (x / ((x(1) - x) * (x(1) + x)).with(Op::sqrt)).with(Op::arctan); }

Term surrogate(Term value, Term x, Term slope) {
  return value.with(value.node().is_condition() ? Op::surrogate_truth : Op::surrogate, x, slope);
}

struct Function {
  std::size_t arguments;
  std::function<Term(const Terms&, Scope&)> make;
  bool takes_more = false;
};

Function unary(const std::function<Term(Term)>& formula) {
  return {1, [formula](const Terms& all, Scope& /*scope*/) { return formula(all[0]); }};
}
Function unary(Op op) {
  return unary([op](Term x) { return x.with(op); });
}
Function extreme(Op op) {
  const auto of_all = [op](const Terms& all, Scope& /*scope*/) {
    Term result = all[0];
    for (const Term next : std::span(all).subspan(1)) result = result.with(op, next);
    return result;
  };
  return {2, of_all, true};
}

Term draw_chance(const Terms& all, Scope& scope) {
  return {scope.program, scope.program->make(Op::chance, {all[0].id}, scope.take_block())};
}

Term draw_poisson(const Terms& all, Scope& scope) {
  const Term uniform{scope.program, scope.uniform()};
  return all[0].with(Op::poisson, uniform, Term{scope.program, scope.normal()});
}

const std::map<std::string, Function, std::less<>>& functions() {
  using namespace std::numbers;
  static const std::map<std::string, Function, std::less<>> all{
      {"abs", unary(Op::abs)},
      {"arccos", unary([](Term x) { return x(2) * ((x(1) - x) / (x(1) + x)).with(Op::sqrt).with(Op::arctan); })},
      {"arcsin", unary(arcsin)},
      {"arctan", unary(Op::arctan)},
      {"ceil", unary(ceiling)},
      {"chance", {1, draw_chance}},
      {"clip", {3, [](const Terms& x, Scope&) { return clip(x[0], x[1], x[2]); }}},
      {"cos", unary(Op::cos)},
      {"cosh", unary([](Term x) { return (x.with(Op::exp) + (-x).with(Op::exp)) / x(2); })},
      {"detach", unary([](Term x) { return surrogate(x, x(0), x(0)); })},
      {"exp", unary(Op::exp)},
      {"expm1", unary(Op::expm1)},
      {"exprel", unary(Op::exprel)},
      {"float", unary([](Term x) { return x * x(1); })},
      {"floor", unary(Op::floor)},
      {"heaviside", unary([](Term x) { return x(0).with(Op::less_equal, x); })},
      {"int", unary([](Term x) {
         return x.node().is_condition() ? x * x(1) : (x < x(0)).select(ceiling(x), x.with(Op::floor));
       })},
      {"log", unary(Op::log)},
      {"log10", unary([](Term x) { return x.with(Op::log) / x(ln10); })},
      {"log1p", unary(Op::log1p)},
      {"log2", unary(Op::log2)},
      {"max", extreme(Op::maximum)},
      {"min", extreme(Op::minimum)},
      {"poisson", {1, draw_poisson}},
      {"pow", {2, [](const Terms& x, Scope&) { return raised(x[0], x[1]); }}},
      {"rand",
       {0,
        [](const Terms&, Scope& scope) {
          return Term{scope.program, scope.uniform()};
        }}},
      {"randn",
       {0,
        [](const Terms&, Scope& scope) {
          return Term{scope.program, scope.normal()};
        }}},
      {"round", unary(Op::round)},
      {"sigmoid", unary([](Term x) { return x(1) / (x(1) + (-x).with(Op::exp)); })},
      {"sign", unary([](Term x) { return (x(0) < x).select(x(1), (x < x(0)).select(x(-1), x)); })},
      {"sin", unary(Op::sin)},
      {"sinh", unary([](Term x) { return (x.with(Op::expm1) - (-x).with(Op::expm1)) / x(2); })},
      {"sqrt", unary(Op::sqrt)},
      {"surrogate", {3, [](const Terms& x, Scope&) { return surrogate(x[0], x[1], x[2]); }}},
      {"tan", unary([](Term x) { return x.with(Op::sin) / x.with(Op::cos); })},
      {"tanh", unary([](Term x) {
         const Term excess = (x(2) * x.with(Op::minimum, x(20))).with(Op::expm1);
         return excess / (excess + x(2));
       })},
      {"where", {3, [](const Terms& x, Scope&) { return x[0].select(x[1], x[2]); }}}};
  return all;
}

}  // namespace

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const auto& [name, function] : functions()) names.push_back(name);
  return names;
}

bool Parser::accept(std::string_view text) {
  if (peek().text != text) return false;
  ++position_;
  return true;
}

void Parser::expect(std::string_view text) {
  if (!accept(text)) reject(quote(text));
}

bool Parser::has_statement() {
  while (peek().kind == Token::Kind::statement_end) ++position_;
  return peek().kind != Token::Kind::text_end;
}

void Parser::end_statement() const {
  if (peek().kind >= Token::Kind::statement_end) return;
  if (peek().text == "=") reject("an operator; a comparison is written ==");
  // Without the bar, YAML joins lines by a space.
  const bool starts_another = peek(1).text.ends_with("=") || (peek(1).text == "/" && peek(2).text == "dt");
  reject(starts_another ? "a new line or a semicolon; in YAML, several lines follow a |" : "an operator");
}

void Parser::reject(const std::string& expectation) const {
  const std::string found =
      peek().kind == Token::Kind::text_end || peek().text == "\n" ? "the end" : quote(peek().text);
  tokens_.fail(peek().offset, fmt::format("found {}, expected {}", found, expectation));
}

template <class Parse>
Term Parser::nested(const Parse& parse) {
  if (++scope_.depth > limits::nesting)
    tokens_.fail(peek().offset, fmt::format("the nesting is deeper than the limit of {} levels", limits::nesting));
  const Term result = parse();
  --scope_.depth;
  return result;
}

Id Parser::expression() {
  const auto choice = [this] {
    const Term first = logical(Op::either);
    if (!accept("if")) return first;
    const Term condition = logical(Op::either);
    expect("else");
    return condition.select(first, term(expression()));
  };
  return nested(choice).id;
}

Term Parser::logical(Op op) {
  const auto operand = [&] { return op == Op::either ? logical(Op::both) : inversion(); };
  Term result = operand();
  while (accept(op == Op::either ? "or" : "and")) result = result.with(op, operand());
  return result;
}

Term Parser::inversion() {
  return accept("not") ? nested([this] { return inversion(); }).with(Op::negation) : comparison();
}

Term Parser::comparison() {
  Term left = sum();
  std::optional<Term> all;
  for (;;) {
    const std::string mark = peek().text;
    if (!accept("<") && !accept(">") && !accept("<=") && !accept(">=") && !accept("==") && !accept("!="))
      return all.value_or(left);
    const Term right = sum();
    const Op op = mark.size() == 1 ? Op::less : (mark == "<=" || mark == ">=" ? Op::less_equal : Op::equal);
    Term holds = mark[0] == '>' ? right.with(op, left) : left.with(op, right);
    if (mark == "!=") holds = holds.with(Op::negation);
    all = all ? all->with(Op::both, holds) : holds;
    left = right;
  }
}

Term Parser::sum() {
  Term result = product();
  while (peek().text == "+" || peek().text == "-") {
    const Op op = take().text == "+" ? Op::add : Op::subtract;
    result = result.with(op, product());
  }
  return result;
}

Id Parser::factors(std::size_t end) {
  const Term result = product(end);
  if (position_ != end) reject("a product before the derivative");
  return result.id;
}

Term Parser::product(std::size_t end) {
  Term result = signed_power();
  for (;;) {
    const std::string mark = peek().text;
    if (position_ == end || (!accept("*") && !accept("/") && !accept("//") && !accept("%"))) return result;
    result = result.with(mark == "*" ? Op::multiply : (mark == "%" ? Op::modulo : Op::divide), signed_power());
    if (mark == "//") result = result.with(Op::floor);
  }
}

Term Parser::signed_power() {
  const auto rest = [this] { return nested([this] { return signed_power(); }); };
  if (accept("-")) return -rest();
  if (accept("+")) return rest();
  const Term base = atom();
  return accept("**") ? raised(base, rest()) : base;
}

Term Parser::atom() {
  if (accept("(")) {
    const Id inner = expression();
    if (!accept(")")) reject("an operator or ')'");
    return term(inner);
  }
  if (peek().text == "True" || peek().text == "False") return term(scope_.program->truth(take().text == "True"));
  if (peek().kind == Token::Kind::number) {
    std::string digits = peek().text;
    std::erase(digits, '_');
    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || *end != '\0') reject("a number");
    ++position_;
    return term(scope_.program->constant(value));
  }
  if (!is_name(peek().text)) reject("a number, a name or '('");
  const Token& name = take();
  return peek().text == "(" && peek(1).text != "unless" ? call(name) : term(scope_.lookup(tokens_, name));
}

Term Parser::call(const Token& name) {
  const auto found = functions().find(name.text);
  if (found == functions().end()) {
    if (scope_.has(name.text)) tokens_.fail(name.offset, quote(name.text) + " is no function; a product needs its *");
    const std::string guess = name.text == "ln" ? "; did you mean 'log'?" : suggestion(name.text, function_names());
    tokens_.fail(name.offset, fmt::format("there is no function {}{}", quote(name.text),
                                          guess.empty() ? "; expected " + format_choices(function_names()) : guess));
  }
  expect("(");
  Terms arguments;
  while (!accept(")")) {
    arguments.push_back(term(expression()));
    if (peek().text != ")" && !accept(",")) reject("an operator, ',' or ')'");
  }
  const Function& function = found->second;
  if (function.takes_more ? arguments.size() < function.arguments : arguments.size() != function.arguments) {
    tokens_.fail(name.offset,
                 fmt::format("{} takes {}{} argument{}, and has {}", name.text, function.takes_more ? "at least " : "",
                             function.arguments, function.arguments == 1 ? "" : "s", arguments.size()));
  }
  return function.make(arguments, scope_);
}

}  // namespace gsyn::equations
