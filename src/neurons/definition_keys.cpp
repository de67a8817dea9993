#include "neurons/methods.hpp"
#include "neurons/neuron_type.hpp"

namespace gsyn::equations {

Keys definition_keys() {
  const auto key = [](const char* name, const char* doc, const char* expectation, const char* otherwise) {
    return Key::custom(name, doc, expectation).optional(otherwise);
  };
  return {
      key("parameters",
          "The constants of the type. A layer of this type sets each parameter as a key of its own, and must set every "
          "parameter that has no default.",
          "a mapping from names to defaults", "none"),
      key("states",
          "The variables that each neuron keeps from step to step. A start value may use parameters and earlier "
          "states.",
          "a mapping from names to start values", "none"),
      key("channels",
          "The inputs of the neuron, to which connections deliver. Expressions read each channel by its name.",
          "a list of names", "[excitatory, inhibitory]"),
      key("conductances",
          "The channels that are conductances. A connection with negative weights into such a channel is refused.",
          "a list of channels", "none"),
      key("update", "Assignments that run in order at the start of each step, before `equations`.", "statements",
          "none"),
      key("equations",
          "Differential equations, integrated together after `update`, all from the same old values. A line `name = …` "
          "names a subexpression.",
          "lines such as dx/dt = …", "none"),
      Key::choice("method", "The numerical method that integrates `equations`.", method_names())
          .optional("the first of exact, semi_exact, exponential_euler and euler that suits"),
      key("spike",
          "The condition for a spike, tested after `equations`. The activity is 1 where the condition holds, and 0 "
          "elsewhere.",
          "a condition", "none; the type then needs `output`"),
      key("output", "The neuron's activity, computed after `equations` and before `reset`.", "an expression",
          "1 where `spike` holds, and 0 elsewhere"),
      key("reset", "Assignments that run at the end of a step, for the neurons that met `spike` in that step.",
          "statements", "none"),
      key("refractory",
          "After a spike, a neuron cannot fire for this time, in the unit of `dt`, or for as long as this condition "
          "keeps holding.",
          "a time or a condition", "none"),
      key("require",
          "A condition that every neuron must meet. The run stops with an error in the step where the condition fails.",
          "a condition", "none")};
}

Keys synapse_keys() {
  return {Key::custom("parameters", "Named constants for use in `equations`, `on_pre` and `on_post`.",
                      "a mapping from names to numbers")
              .optional("none"),
          Key::custom("states", "The variables that each synapse keeps for each batch element, beside its weight `w`.",
                      "a mapping from names to start values")
              .optional("none"),
          Key::custom("equations",
                      "Differential equations for the `states` between spikes. Each equation must be linear, and may "
                      "use no other state than its own.",
                      "lines such as dx/dt = …")
              .optional("none"),
          Key::custom("on_pre",
                      "Assignments that run when a pre spike arrives at the synapse. The synapse then delivers the "
                      "variable `deliver`, which starts as the weight `w`.",
                      "statements")
              .optional("none"),
          Key::custom("on_post", "Assignments that run at the end of each step in which the post neuron has fired.",
                      "statements")
              .optional("none")};
}

}  // namespace gsyn::equations
