#include "neurons/methods.hpp"
#include "neurons/neuron_type.hpp"

namespace gsyn::equations {

Keys definition_keys() {
  const auto key = [](const char* name, const char* doc, const char* expectation, const char* otherwise) {
    return Key::custom(name, doc, expectation).optional(otherwise);
  };
  return {
      key("parameters", "A layer of the type overrides them as its own keys, and must give those without a default.",
          "a mapping from names to defaults", "none"),
      key("states", "What lasts from step to step. A start value may use parameters and earlier states.",
          "a mapping from names to start values", "none"),
      key("channels", "What connections deliver to.", "a list of names", "[excitatory, inhibitory]"),
      key("conductances", "The channels that refuse negative weights.", "a list of channels", "none"),
      key("update", "They run first in a step, in order.", "statements", "none"),
      key("equations", "They are integrated next, all from the same old values. A line name = … is a subexpression.",
          "lines such as dx/dt = …", "none"),
      Key::choice("method", "How the equations are integrated.", method_names())
          .optional("the first of exact, semi_exact, exponential_euler and euler that suits"),
      key("spike", "It is tested next. The activity is 1 where it holds.", "a condition", "the type needs an output"),
      key("output", "The activity, before the reset.", "an expression", "the spike"),
      key("reset", "They run last, for the neurons that fired.", "statements", "none"),
      key("refractory", "A neuron cannot fire for this time after its spike, or while the condition has held since.",
          "a time or a condition", "none"),
      key("require", "The run stops in the step where it fails.", "a condition", "none")};
}

Keys synapse_keys() {
  return {Key::custom("parameters", "Names for numbers.", "a mapping from names to numbers").optional("none"),
          Key::custom("states", "What each synapse keeps for each batch element, beside its weight w.",
                      "a mapping from names to start values")
              .optional("none"),
          Key::custom("equations", "How states change between events. Each must be linear, and in its own state alone.",
                      "lines such as dx/dt = …")
              .optional("none"),
          Key::custom("on_pre",
                      "They run when a spike arrives. The synapse delivers the variable deliver, which starts as w.",
                      "statements")
              .optional("none"),
          Key::custom("on_post", "They run at the end of a step in which the post neuron has fired.", "statements")
              .optional("none")};
}

}  // namespace gsyn::equations
