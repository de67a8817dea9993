#include "files/params/yaml.hpp"
#include "neurons/precision.hpp"
#include "target.hpp"

// The input is a definition, whose keys follow each other between tildes. What is emitted must hold none of its text.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  const SourceLocation file = SourceLocation::named("model.yaml");
  static const Value start = parse_yaml("{parameters: {tau: 2, secret: 1}, states: {v: 0, w: secret}}", file);
  Value definition = start;
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  for (const char* key : {"spike", "equations", "update", "reset", "refractory", "method", "output", "require"}) {
    const std::string_view text = rest.substr(0, rest.find('~'));
    if (!text.empty()) definition.set(key, Value::scalar(std::string(text), file));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
  }
  try {
    const equations::NeuronType type = equations::translate(definition, "neuron type", file);
    const std::vector<std::size_t> states = accumulating_states(type);
    for (const std::size_t state : states) is_slow(type, state, std::array{2.0, 1.0, 0.1}, {0, 1, 0});
    const equations::Step step = hoist(with_low_parts(type, states), {}).step;
    const equations::Step special = specialise(step, {{false, true},
                                                      std::vector<std::optional<float>>(step.coefficient_count, 0),
                                                      std::vector<bool>(step.state_count(), true)});
    for (const equations::Step* each : {&step, &special}) {
      const std::string code = emit(*each, [](const equations::Node& leaf) {
        const bool is_operand = leaf.op >= equations::Op::coefficient && leaf.op <= equations::Op::state;
        fuzz::require(is_operand || leaf.draws_word(), "a leaf is unbound");
        return "leaf";
      });
      fuzz::require(code.find("secret") == std::string::npos && code.find("tau") == std::string::npos,
                    "a name got through");
    }
  } catch (const InputError& error) {
    fuzz::require(error.placed(), "an error has no place");
  }
  return 0;
}
