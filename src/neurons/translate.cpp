#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "files/params/params.hpp"
#include "neurons/methods.hpp"
#include "neurons/neuron_type.hpp"
#include "neurons/syntax.hpp"

namespace gsyn::equations {
namespace {

struct Name {
  enum class Kind { parameter, state, channel, subexpression, variable, given };

  Kind kind;
  std::optional<Id> value{};  ///< a subexpression has none until it is first used
  std::size_t position = 0;   ///< of a subexpression's tokens
  bool is_used = false;
  bool is_open = false;  ///< while a subexpression is being read
  std::string if_unused{};

  std::string kind_text() const {
    return std::array{"a parameter", "a state", "a channel", "a subexpression", "a variable", "given by gsyn"}.at(
        static_cast<std::size_t>(kind));
  }
};

/// Where the parts of a line `factor * dx/dt = slope` start.
struct Derivative {
  std::size_t start;
  std::size_t variable;
  std::size_t brackets;  ///< 1 for (dx/dt)
};

std::optional<Derivative> derivative_in(const Tokens& tokens, std::size_t start, std::size_t sign) {
  const std::size_t brackets =
      sign >= start + 5 && tokens[sign - 1].text == ")" && tokens[sign - 5].text == "(" ? 1 : 0;
  const std::size_t end = sign - brackets;
  if (end < start + 3 || tokens[end - 1].text != "dt" || tokens[end - 2].text != "/" ||
      !tokens[end - 3].text.starts_with('d'))
    return std::nullopt;
  return Derivative{start, end - 3, brackets};
}

bool is_noise(std::string_view name) { return name == "xi" || name.starts_with("xi_"); }

class Translator {
 public:
  Translator(const Value& definition, const Keys& keys, const std::string& subject, const SourceLocation& location)
      : keys_(definition, keys, subject, location, unused_scope_) {
    scope_.lookup = std::bind_front(&Translator::lookup, this);
    scope_.has = [this](const std::string& name) { return names_.contains(name); };
  }

  NeuronType translate() {
    if (!keys_.has("spike") && !keys_.has("output")) keys_.fail("spike", "a type needs this key, or an output");
    for (const char* key : {"reset", "refractory"}) {
      if (keys_.has(key) && !keys_.has("spike")) keys_.fail(key, "this key needs a spike");
    }
    declare_parameters();
    declare_states();
    declare_channels();
    const std::vector<Derivative> derivatives = declare_subexpressions();

    const Id refractory = start_refractory();
    const std::vector<Id> old = values_;
    run_statements("update");
    integrate(derivatives, old, refractory);
    type_.before_reset.assign(values_.begin() + 1, values_.begin() + 1 + std::ssize(type_.states));
    fire(refractory);
    check_uses();
    return std::move(type_);
  }

  SynapseType translate_synapse() {
    if (!keys_.has("on_pre") && !keys_.has("on_post")) keys_.fail("on_pre", "the rule needs this key, or on_post");
    declare_parameters();
    add_state({"w", Value::scalar("0"), zero_}, "parameters", keys_.location("parameters"));
    declare_states();
    const std::size_t delivered = values_.size();
    declare("deliver", "states", keys_.location("states"), {Name::Kind::variable, add_symbol(values_[1])});
    type_.step.channel_count = 1;
    advance_to_event(declare_subexpressions());
    const std::vector<Id> at_event = values_;
    const std::map<std::string, Name> declared = names_;
    const auto results_of = [&](const std::string& key) {
      values_ = at_event;
      run_statements(key);
      std::vector<Id> results{program_.as_number(values_[delivered]), program_.truth(true)};
      results.insert(results.end(), values_.begin() + 1, values_.begin() + 1 + std::ssize(type_.states));
      check_variables();
      std::erase_if(names_, [&](const auto& name) { return !declared.contains(name.first); });
      return results;
    };
    const std::vector<Id> on_post = results_of("on_post");
    if (on_post[Step::activity] != at_event[delivered]) keys_.fail("on_post", "only on_pre can set deliver");
    type_.step.results = results_of("on_pre");
    check_names();
    SynapseType type{type_, type_};
    type.on_post.step.results = on_post;
    type.on_post.step.results[Step::activity] = zero_;
    for (const NeuronType* each : {&type.on_pre, &type.on_post}) check_length(each->step);
    return type;
  }

 private:
  Term term(Id id) { return {&program_, id}; }

  // A list is a line for each item.
  Tokens tokens_of(const std::string& key) const {
    Value text = keys_.has(key) ? keys_.value(key) : Value::scalar("");
    for (const Value& item : text.items) {
      if (!item.is(Value::Kind::scalar)) keys_.reject(key, item);
      text.text += item.text + '\n';
      text.document = item.document;
    }
    if (text.is(Value::Kind::map)) keys_.reject(key, text);
    return {text, keys_.subject() + ": " + key};
  }

  // What keeps a name from being declared, if anything.
  std::string objection_to(const std::string& name) const {
    if (!is_name(name)) return fmt::format("{} is no name; expected letters, digits and _", quote(name));
    if (names_.contains(name)) return fmt::format("{} is already {}", quote(name), names_.at(name).kind_text());
    return names_.size() < limits::names ? "" : fmt::format("the type passes the limit of {} names", limits::names);
  }

  Name& declare(const std::string& name, const std::string& key, const SourceLocation& location, Name meaning) {
    if (const std::string objection = objection_to(name); !objection.empty())
      throw InputError(location, fmt::format("{}: {}: {}", keys_.subject(), key, objection));
    return names_[name] = std::move(meaning);
  }

  Name& declare(const Tokens& tokens, const Token& name, Name meaning) {
    if (const std::string objection = objection_to(name.text); !objection.empty()) tokens.fail(name.offset, objection);
    return names_[name.text] = std::move(meaning);
  }

  Id add_symbol(Id value) {
    values_.push_back(value);
    return program_.leaf(Op::symbol, values_.size() - 1);
  }

  const std::vector<Entry>& entries_of(const std::string& key, std::size_t most) const {
    static const std::vector<Entry> none;
    if (!keys_.has(key)) return none;
    if (!keys_.value(key).is(Value::Kind::map)) keys_.reject(key, keys_.value(key));
    if (keys_.value(key).entries.size() > most) keys_.fail(key, fmt::format("they pass the limit of {}", most));
    return keys_.value(key).entries;
  }

  Declared read_declared(const std::string& key, const Entry& entry) {
    const Value& value = entry.value;
    if (!value.is(Value::Kind::scalar) || value.text.ends_with(".npy")) return {entry.key, value};
    Value text = value;
    if (const std::size_t dot = text.text.find(".inf"); dot <= 1) text.text.erase(dot, 1);
    const Tokens tokens(text, fmt::format("{}: {}: {}", keys_.subject(), key, entry.key));
    const Id expression = program_.as_number(substitute(program_, whole_expression(tokens), values_));
    if (std::ranges::any_of(program_.needed_by(std::span(&expression, 1)),
                            [this](Id id) { return program_[id].reads_site(); }))
      tokens.fail(0,
                  "expected a number, an expression of earlier names, a .npy file or a distribution such as "
                  "{type: uniform, low: 0, high: 1}");
    return {entry.key, value, expression};
  }

  void declare_parameters() {
    const std::vector<Entry>& entries = entries_of("parameters", limits::parameters);
    dt_ = program_.leaf(Op::parameter, entries.size());
    names_["dt"] = {Name::Kind::given, dt_};
    names_["t"] = {Name::Kind::given, add_symbol(program_.make(Op::time_since, {zero_, zero_}))};
    for (const Entry& entry : entries) {
      type_.parameters.push_back(read_declared("parameters", entry));
      declare(entry.key, "parameters", entry.location,
              {Name::Kind::parameter, program_.leaf(Op::parameter, type_.parameters.size() - 1)})
          .if_unused =
          entry.location.prefix(fmt::format("{}: nothing uses the parameter {}", keys_.subject(), quote(entry.key)));
    }
  }

  void add_state(Declared state, const std::string& key, const SourceLocation& location) {
    declare(state.name, key, location, {Name::Kind::state, add_symbol(program_.leaf(Op::state, type_.states.size()))});
    type_.states.push_back(std::move(state));
    type_.is_integrated.push_back(false);
  }

  void declare_states() {
    for (const Entry& entry : entries_of("states", limits::states)) {
      if (entry.key == "activity") keys_.fail("states", "activity is what probes call the output, so no state can be");
      if (entry.value.is(Value::Kind::nothing)) keys_.fail("states", quote(entry.key) + " needs a start value");
      add_state(read_declared("states", entry), "states", entry.location);
    }
    if (keys_.has("refractory"))
      add_state({"refractory_steps", Value::scalar("0"), zero_}, "refractory", keys_.location("refractory"));
  }

  void declare_channels() {
    type_.channels = {"excitatory", "inhibitory"};
    for (const auto& [key, list] : {std::pair("channels", &type_.channels), {"conductances", &type_.conductances}}) {
      if (!keys_.has(key)) continue;
      if (!keys_.value(key).is(Value::Kind::list)) keys_.reject(key, keys_.value(key));
      list->clear();
      for (const Value& item : keys_.value(key).items) list->push_back(item.text);
    }
    const std::vector<std::string>& channels = type_.channels;
    if (channels.size() > limits::channels)
      keys_.fail("channels", fmt::format("they pass the limit of {}", limits::channels));
    for (std::size_t c = 0; c < channels.size(); ++c)
      declare(channels[c], "channels", keys_.location("channels"),
              {Name::Kind::channel, program_.leaf(Op::channel, c)});
    for (const std::string& name : type_.conductances) {
      if (std::ranges::count(channels, name) == 0)
        keys_.fail("conductances",
                   fmt::format("there is no channel {}; {}", quote(name), expected_one_of(name, channels)));
    }
    type_.step.channel_count = channels.size();
  }

  // The names that gsyn gives unless the type has taken them.
  std::optional<Id> given(const std::string& name) {
    if (name == "pi") return program_.constant(std::numbers::pi);
    if (name == "e") return program_.constant(std::numbers::e);
    if (name == "inf") return program_.constant(HUGE_VAL);
    if (name == "spike") return spike_;
    if (is_noise(name)) return (term(scope_.normal()) / term(dt_).with(Op::sqrt)).id;
    if (name != "G") return std::nullopt;
    const Names channels(type_.channels);
    std::array both{channels.find("excitatory"), channels.find("inhibitory")};
    if (!both[0] && !both[1] && (type_.channels.size() == 1 || type_.channels.size() == 2))
      both = {0, channels.find(type_.channels.size() == 2 ? type_.channels[1] : "")};
    const auto of = [this](std::optional<std::size_t> c) { return term(c ? program_.leaf(Op::channel, *c) : zero_); };
    return both[0] || both[1] ? std::optional((of(both[0]) - of(both[1])).id) : std::nullopt;
  }

  [[noreturn]] void fail_unknown(const Tokens& tokens, const Token& token) const {
    std::vector<std::string> known{"G", "xi", "pi"};
    for (const auto& [name, meaning] : names_) known.insert(known.begin(), name);
    const std::set<std::string> units{"second", "ms", "us", "volt", "mV", "amp", "nA", "pA", "nS", "pF", "Hz", "Mohm"};
    // To a single letter, every short name is near.
    std::erase_if(known, [&](const std::string& name) {
      return token.text.size() == 1 && std::tolower(name[0]) != std::tolower(token.text[0]);
    });
    if (keys_.has("refractory")) known.emplace_back("refractory");
    std::string hint = suggestion(token.text, known);
    if (hint.empty() && token.text.starts_with('I'))
      hint = "; declare it under parameters, or write G for what connections deliver";
    if (token.text == "spike") hint = "; only output, require and reset know it";
    if (token.text == "i") hint = "; neurons have no index, so give a parameter a list of values";
    if (units.contains(token.text)) hint = "; equations have no units, so give plain numbers";
    if (token.text == "G") hint = "; it is the difference of the channels excitatory and inhibitory";
    if (std::ranges::count(function_names(), token.text) > 0) hint = "; a function takes its arguments in brackets";
    tokens.fail(token.offset, fmt::format("unknown name {}{}", quote(token.text),
                                          hint.empty() ? "; declare it under parameters or states" : hint));
  }

  Id lookup(const Tokens& tokens, const Token& token) {
    const bool is_own = names_.contains(token.text) && names_.at(token.text).kind != Name::Kind::given;
    if (!is_own && is_noise(token.text) && (!equations_ || &tokens != &*equations_))
      tokens.fail(token.offset, "white noise belongs in a differential equation; elsewhere, write randn()");
    if (!names_.contains(token.text)) {
      const std::optional<Id> value = given(token.text);
      if (!value) fail_unknown(tokens, token);
      declare(tokens, token, {Name::Kind::given, value});
    }
    Name& name = names_.at(token.text);
    name.is_used = true;
    if (name.value) return *name.value;
    if (std::exchange(name.is_open, true)) tokens.fail(token.offset, quote(token.text) + " is defined by itself");
    Parser parser(*equations_, scope_, name.position);
    name.value = parser.expression();
    parser.end_statement();
    return *name.value;
  }

  Id whole_expression(const Tokens& tokens) {
    Parser parser(tokens, scope_);
    const Id expression = parser.expression();
    parser.end_statement();
    if (parser.has_statement()) parser.reject("one expression");
    return expression;
  }

  Id value_of(const std::string& key) { return substitute(program_, whole_expression(tokens_of(key)), values_); }

  std::vector<Derivative> declare_subexpressions() {
    const Tokens& tokens = equations_.emplace(tokens_of("equations"));
    std::vector<Derivative> derivatives;
    for (Parser parser(tokens, scope_); parser.has_statement();) {
      const std::size_t start = parser.position();
      while (parser.peek().text != "=" && parser.peek().kind < Token::Kind::statement_end) parser.take();
      const std::size_t sign = parser.position();
      const bool has_sign = parser.accept("=");
      if (has_sign && sign == start + 1) {
        declare(tokens, tokens[start], {Name::Kind::subexpression, {}, sign + 1}).if_unused =
            tokens.describe(tokens[start].offset, "nothing uses " + quote(tokens[start].text));
      } else if (const std::optional<Derivative> derivative =
                     has_sign ? derivative_in(tokens, start, sign) : std::nullopt) {
        derivatives.push_back(*derivative);
      } else {
        tokens.fail(tokens[start].offset,
                    "expected dx/dt = …, tau * dx/dt = … or name = …; statements go under update");
      }
      while (parser.peek().kind < Token::Kind::statement_end) parser.take();
    }
    return derivatives;
  }

  void run_statements(const std::string& key) {
    const Tokens tokens = tokens_of(key);
    const std::map<std::string, Op> changes{
        {"+=", Op::add}, {"-=", Op::subtract}, {"*=", Op::multiply}, {"/=", Op::divide}};
    for (Parser parser(tokens, scope_); parser.has_statement(); parser.end_statement()) {
      if (!is_name(parser.peek().text)) parser.reject("a statement such as x = 0");
      const Token& target = parser.take();
      if (parser.peek().text == "/" && parser.peek(1).text == "dt")
        tokens.fail(target.offset, "a differential equation goes under equations");
      if (parser.peek().text != "=" && !changes.contains(parser.peek().text)) parser.reject("=, +=, -=, *= or /=");
      const std::string sign = parser.take().text;
      const Id old = sign == "=" ? zero_ : lookup(tokens, target);
      const Id right = parser.expression();
      const Id value =
          substitute(program_, sign == "=" ? right : program_.make(changes.at(sign), {old, right}), values_);
      if (!names_.contains(target.text)) {
        const std::string hint = suggestion(target.text, names_of(type_.states));
        declare(tokens, target, {Name::Kind::variable, add_symbol(value)}).if_unused = tokens.describe(
            target.offset, fmt::format("{} is no state, and nothing uses it{}", quote(target.text), hint));
      }
      const Name& name = names_.at(target.text);
      if (name.kind != Name::Kind::state && name.kind != Name::Kind::variable)
        tokens.fail(target.offset,
                    fmt::format("{} is {}, and only a state can change", quote(target.text), name.kind_text()));
      values_[program_[*name.value].index()] = name.kind == Name::Kind::state ? program_.as_number(value) : value;
    }
  }

  // Returns whether the neuron is refractory in this step. A condition sees the values from before it.
  Id start_refractory() {
    if (!keys_.has("refractory")) return program_.truth(false);
    refractory_ = whole_expression(tokens_of("refractory"));
    if (const Node& time = program_[*refractory_]; time.op == Op::constant && time.value < 0)
      keys_.fail("refractory", "expected a time of 0 or more, or a condition");
    const Term left = term(values_[type_.states.size()]);
    const Term next = program_[*refractory_].is_condition()
                          ? term(substitute(program_, *refractory_, values_)).select(left, left(0))
                          : (left - left(1)).with(Op::maximum, left(0));
    values_[type_.states.size()] = next.id;
    return (left(0) < next).id;
  }

  System::Equation read_equation(const Derivative& at, Id refractory) {
    const Tokens& tokens = *equations_;
    const Token& variable = tokens[at.variable];
    const std::string name = variable.text.substr(1);
    const std::optional<std::size_t> state = Names(names_of(type_.states)).find(name);
    if (!state) {
      const std::string hint = suggestion(name, names_of(type_.states));
      tokens.fail(variable.offset + 1, fmt::format("there is no state {}{}", quote(name),
                                                   hint.empty() ? "; give it a start value under states" : hint));
    }
    if (type_.is_integrated[*state]) tokens.fail(variable.offset, quote(name) + " has an equation already");
    type_.is_integrated[*state] = true;
    Parser parser(tokens, scope_, at.variable + at.brackets + 4);
    System::Equation equation{*state + 1, name, program_.as_number(parser.expression())};
    if (const std::size_t end = at.variable - at.brackets; end > at.start) {
      if (tokens[end - 1].text != "*") Parser(tokens, scope_, end).reject("'*'");
      equation.slope = program_.make(Op::divide, {equation.slope, Parser(tokens, scope_, at.start).factors(end - 1)});
    }
    if (parser.peek().text == "(" && parser.peek(1).text == "unless") {
      parser.expect("(");
      parser.expect("unless");
      if (parser.peek().text == "refractory" && !refractory_)
        parser.reject("a condition, since the type has no key refractory");
      equation.unless = parser.accept("refractory") ? refractory : substitute(program_, parser.expression(), values_);
      parser.expect(")");
    }
    parser.end_statement();
    return equation;
  }

  void integrate(const std::vector<Derivative>& derivatives, const std::vector<Id>& old, Id refractory) {
    if (derivatives.empty()) {
      if (keys_.has("method")) keys_.fail("method", "the type has no differential equation");
      return;
    }
    System system{&program_, {}, 0, dt_};
    for (const Derivative& each : derivatives) system.equations.push_back(read_equation(each, refractory));
    const Method method = keys_.has("method")
                              ? static_cast<Method>(keys_.lookup("method", "method", Names(method_names())))
                              : system.default_method();
    const auto name_of = [](Method which) { return method_names()[static_cast<std::size_t>(which)]; };
    if (const auto obstacle = system.obstacle(method)) {
      equations_->fail((*equations_)[derivatives[obstacle->first].variable].offset,
                       fmt::format("the method {} cannot apply, since {}; {} can", name_of(method), obstacle->second,
                                   name_of(system.default_method())));
    }
    type_.method = name_of(method);
    const auto hold = [&] {
      for (const System::Equation& each : system.equations) {
        if (each.unless)
          values_[each.symbol] = program_.make(Op::select, {*each.unless, old[each.symbol], values_[each.symbol]});
      }
    };
    hold();
    system.integrate(method, values_);
    hold();
  }

  // Any time may have passed, so each equation needs a closed form.
  void advance_to_event(const std::vector<Derivative>& derivatives) {
    System system{&program_, {}, 0, program_.leaf(Op::channel, 0)};
    for (const Derivative& each : derivatives) {
      const System::Equation& equation = system.equations.emplace_back(read_equation(each, program_.truth(false)));
      const auto changes = [&](Id id) {
        return program_[id].reads_site() || (program_[id].op == Op::symbol && program_[id].index() != equation.symbol);
      };
      if (equation.name == "w") equations_->fail((*equations_)[each.variable].offset, "w can change only at events");
      if (equation.unless || system.obstacle(Method::exponential_euler) ||
          std::ranges::any_of(program_.needed_by(std::span(&equation.slope, 1)), changes))
        equations_->fail((*equations_)[each.variable].offset,
                         fmt::format("a synapse is computed only at its events, so d{0}/dt must be linear in {0}, and "
                                     "use nothing else but parameters",
                                     equation.name));
    }
    system.integrate(Method::exponential_euler, values_);
  }

  void fire(Id refractory) {
    std::vector<Id>& results = type_.step.results;
    type_.fires = keys_.has("spike");
    if (type_.fires) {
      const Id condition = value_of("spike");
      spike_ = term(condition).with(Op::both, term(refractory).with(Op::negation)).id;
      if (program_[condition].fixed)
        keys_.fail("spike", "the condition never changes; expected one such as v > threshold");
    }
    results = {keys_.has("output") ? value_of("output") : *spike_,
               keys_.has("require") ? program_.as_condition(value_of("require")) : program_.truth(true)};
    if (keys_.has("require")) type_.requirement = keys_.text("require");
    run_statements("reset");
    if (refractory_) {
      // As in Brian2, a time is rounded down to whole steps, and counts from the start of the spike's step.
      const Term time = term(substitute(program_, *refractory_, values_));
      values_[type_.states.size()] =
          program_[*refractory_].is_condition() ? time(1).id : (time / term(dt_) + time(1e-3)).with(Op::floor).id;
    }
    for (std::size_t s = 0; s < type_.states.size(); ++s)
      results.push_back(spike_ ? program_.make(Op::select, {*spike_, values_[s + 1], type_.before_reset[s]})
                               : values_[s + 1]);
    check_length(type_.step);
  }

  void check_length(const Step& step) const {
    if (step.order().size() > limits::operations)
      keys_.fail("equations", fmt::format("a step passes the limit of {} operations", limits::operations));
  }

  void check_variables() const {
    for (const auto& [text, name] : names_) {
      if (name.kind == Name::Kind::variable && !name.is_used && !name.if_unused.empty())
        throw InputError::placed_already(name.if_unused);
    }
  }

  void check_names() {
    check_variables();
    for (auto& [text, name] : names_) {
      if (name.is_used || name.if_unused.empty()) continue;
      if (name.kind == Name::Kind::subexpression) lookup(*equations_, {Token::Kind::name, text, 0});
      type_.warnings.push_back(name.if_unused);
    }
  }

  void check_uses() {
    check_names();
    for (std::size_t s = 0; s < type_.states.size(); ++s) {
      if (type_.step.writes(s)) continue;
      type_.warnings.push_back(type_.states[s].value.location.prefix(
          fmt::format("{}: the state {} never changes: no equation, update or reset sets it", keys_.subject(),
                      quote(type_.states[s].name))));
    }
  }

  ParamsScope unused_scope_;
  Params keys_;
  NeuronType type_;
  Program& program_ = type_.step.program;
  Scope scope_{&program_};
  Id zero_ = program_.constant(0);
  Id dt_ = 0;
  std::map<std::string, Name> names_;
  std::vector<Id> values_;  // of the symbols: the time, the states, and then the variables
  std::optional<Tokens> equations_;
  std::optional<Id> refractory_;
  std::optional<Id> spike_;
};

}  // namespace

std::optional<std::size_t> NeuronType::parameter(std::string_view name) const {
  const auto found = std::ranges::find(parameters, name, &Declared::name);
  return found == parameters.end() ? std::nullopt : std::optional<std::size_t>(found - parameters.begin());
}

NeuronType translate(const Value& definition, const std::string& subject, const SourceLocation& location) {
  return with_location(location, subject,
                       [&] { return Translator(definition, definition_keys(), subject, location).translate(); });
}

SynapseType translate_synapse(const Value& definition, const std::string& subject, const SourceLocation& location) {
  return with_location(location, subject,
                       [&] { return Translator(definition, synapse_keys(), subject, location).translate_synapse(); });
}

}  // namespace gsyn::equations
