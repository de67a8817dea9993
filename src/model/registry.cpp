#include "model/registry.hpp"

#include "compute/ops/routes.hpp"
#include "model/schedule_keys.hpp"

namespace gsyn {
namespace {

Key layer_key(std::string name, std::string doc) {
  return Key::text(std::move(name), std::move(doc), "a layer's name");
}

Keys simulation() {
  return {
      Key::integer("batch", "Samples that run side by side.", 1).fallback("1"),
      Key::number("dt", "The length of a step, in the time unit of the model.").positive().fallback("1"),
      Key::integer("seed", "Seeds every random number.", 0, std::numeric_limits<Index>::max()).fallback("0"),
      Key::integer("steps", "Steps to run. An input that runs out starts again.", 1, most_steps)
          .optional("until an input is used up"),
      Key::number("duration", "The time to run, in place of steps.").positive().optional("the steps"),
      Key::text("weights_from", "Connections start with the weights that those of the same name have there.",
                "a checkpoint, or the output folder of a run")
          .optional("the connections' own keys"),
      Key::choice("nan", "Whether a run stops when a layer holds NaN or infinity.", {"stop", "continue"})
          .optional("stop"),
      Key::text("output", "Where gsyn run writes, unless it has --output.", "a folder")
          .optional("output/ and the file's name"),
  };
}

Keys checkpoint() {
  return {
      Key::integer("every", "A checkpoint follows steps N, 2N, …", 1, most_steps).optional("never"),
      Key::number("seconds", "A checkpoint follows this much wall-clock time without one.")
          .positive()
          .optional("never"),
      Key::integer("keep", "How many of the newest are kept.", 1).fallback("2"),
  };
}

Keys sweep() {
  const std::string lists = "a mapping from keys, such as layers.cells.tau, to lists of values";
  return {
      Key::custom("product", "Every combination of these values is run.", lists).optional("none"),
      Key::custom("in_step", "These keys change together, so their lists are equally long.", lists).optional("none"),
      Key::custom("folders", "For the results of each run, within the output folder.", "a list of names")
          .optional("named by their values"),
  };
}

Keys every_layer() {
  constexpr Index farthest_phase = 1'000'000'000;
  const Keys own{
      Key::custom("shape", "The grid of neurons.",
                  "[features], [width, features], [height, width, features] or [depth, height, width, features]"),
      Key::integer("phase", "Layers update in this order. Equal phases update together.", -farthest_phase,
                   farthest_phase)
          .optional("after the layers that feed it; within a loop, in the order of the file"),
      Key::custom("border", "What connections see beyond the edge. A mirror repeats the edge cell.",
                  "zero, mirror, wrap or a number", {"zero", "mirror", "wrap"})
          .fallback("zero"),
      Key::text("restart_on",
                "Clears the state and the past activity whenever this input shows a new sample. Nothing older then "
                "arrives from inputs and stateless layers.",
                "an input layer's name")
          .optional("never"),
  };
  return own +
         schedule_keys("It updates once in so many steps. On the others it receives nothing, and stays as it is.");
}

Keys every_connection() {
  return {
      layer_key("pre", "The layer whose activity is delivered."),
      layer_key("post", "The layer that receives it."),
      Key::text("channel", "The GSyn channel that the result is added to. With none it is there only for its weights.",
                "excitatory, inhibitory, or another that the post layer has")
          .fallback("excitatory"),
      Key::custom("delay", "Whole steps by which the activity arrives later. A list gives a weight set to each delay.",
                  "a whole number, or a list of them")
          .fallback("0"),
      Key::custom("delay_time", "The delay in the unit of dt, in place of steps.", "a time, or a list of them")
          .optional("the delay"),
      Key::custom("release",
                  "The chance that a synapse passes its activity on, drawn anew on each step. With rate, it passes on "
                  "1 with a chance of activity · dt.",
                  "a number from 0 to 1, or rate", {"rate"})
          .optional("always"),
      Key::custom("learn",
                  "Changes the weights of a conv, conv_transpose, local, patch, dense or sparse during the run, and "
                  "saves them at its end as NAME.weights.npy.",
                  "a learning rule, or none", {"none"})
          .optional("none"),
      Key::custom("normalise",
                  "For the same types but patch. It applies at the start, and after each change of the weights.",
                  "a normaliser, a list of them, or none", {"none"})
          .optional("none"),
      Key::choice("route", "How to compute it. It overrides --route.", route_choices()).fallback("auto"),
      Key::number("weighting",
                  "Multiplies what it delivers, apart from its bias. Clones and transposes have their own.")
          .optional("1"),
  };
}

}  // namespace

Registry::Registry()
    : simulation_keys(simulation()),
      checkpoint_keys(checkpoint()),
      sweep_keys(sweep()),
      layers{"layer", every_layer()},
      connections{"connection", every_connection()},
      probes{"probe", {}},
      initialisers{"initialiser", {}},
      rules{"learning rule",
            Keys{Key::custom("every",
                             "The weights change after steps N, 2N, …, or after each sample's last step, or once.",
                             "a number of steps, sample or once", {"sample", "once"})
                     .fallback("1"),
                 followed_input_key(), at_key()}},
      normalisers{"normaliser", {}} {}

}  // namespace gsyn
