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
      Key::integer("batch",
                   "The number of samples that run side by side. The copies of the network that run them are the batch "
                   "elements.",
                   1)
          .fallback("1"),
      Key::number("dt", "The length of a step. Every other time in the model is in the unit of `dt`, such as ms.")
          .positive()
          .fallback("1"),
      Key::integer("seed", "The seed of all random numbers: initial weights, wiring, noise and the order of samples.",
                   0, std::numeric_limits<Index>::max())
          .fallback("0"),
      Key::integer("steps", "The number of steps to run. An input that runs out of samples earlier starts again.", 1,
                   most_steps)
          .optional("until an input is used up"),
      Key::number("duration",
                  "The time to run, in the unit of `dt` and rounded to whole steps. Give this key or `steps`.")
          .positive()
          .optional("as `steps` says"),
      Key::text("weights_from",
                "Each connection starts with the weights that the connection of the same name has in this earlier run.",
                "a checkpoint, or the output folder of a run")
          .optional("the connections' own keys"),
      Key::choice("nan", "Whether the run stops or continues when a layer holds NaN or infinity.", {"stop", "continue"})
          .optional("stop"),
      Key::text("output", "The folder for the results. The option `--output` overrides this key.", "a folder")
          .optional("output/ and the file's name"),
  };
}

Keys checkpoint() {
  return {
      Key::integer("every", "With a value of N, a checkpoint is saved after steps N, 2N, 3N and so on.", 1, most_steps)
          .optional("never"),
      Key::number(
          "seconds",
          "A checkpoint is saved whenever this many seconds of wall-clock time have passed since the last checkpoint.")
          .positive()
          .optional("never"),
      Key::integer("keep", "The number of checkpoints to keep. Older checkpoints are deleted.", 1).fallback("2"),
  };
}

Keys sweep() {
  const std::string lists = "a mapping from keys, such as layers.cells.tau, to lists of values";
  return {
      Key::custom("product", "The model is run once for every combination of the listed values.", lists)
          .optional("none"),
      Key::custom("in_step",
                  "The first run takes the first value of each list, the second run the second value, and so on. The "
                  "lists must be equally long.",
                  lists)
          .optional("none"),
      Key::custom("folders", "The name of each run's folder within the output folder.", "a list of names")
          .optional("named after the swept values"),
  };
}

Keys every_layer() {
  constexpr Index farthest_phase = 1'000'000'000;
  const Keys own{
      Key::custom("shape",
                  "The grid of neurons. The last number is always the features, so a grey image is [28, 28, 1].",
                  "[features], [width, features], [height, width, features] or [depth, height, width, features]"),
      Key::integer("phase",
                   "Within a step, layers update in the order of their phases, and layers of equal phase update "
                   "together. A connection from an equal or later phase delivers the previous step's activity.",
                   -farthest_phase, farthest_phase)
          .optional("after the layers that feed it; within a loop, in the order of the file"),
      Key::custom("border",
                  "The values that connections read beyond the layer's edge. `mirror` reflects the layer, with the "
                  "edge cell repeated, and `wrap` continues from the opposite edge.",
                  "zero, mirror, wrap or a number", {"zero", "mirror", "wrap"})
          .fallback("zero"),
      Key::text(
          "restart_on",
          "Whenever the named input shows a new sample, the layer returns to its start values and forgets its past "
          "activity. Inputs and layers without state then deliver nothing of the previous sample to the layer.",
          "an input layer's name")
          .optional("never"),
  };
  return own + schedule_keys(
                   "With a value of N, the layer updates on one step in N, which `at` chooses. On the other steps the "
                   "layer receives nothing, and keeps its state and its activity.");
}

Keys every_connection() {
  return {
      layer_key("pre", "The presynaptic layer, whose activity the connection reads."),
      layer_key("post", "The postsynaptic layer, which receives the connection's result."),
      Key::text("channel",
                "The input channel of the post layer to which the result is added. With `none`, the connection "
                "delivers nothing, and only holds weights that other connections share.",
                "excitatory, inhibitory, or another that the post layer has")
          .fallback("excitatory"),
      Key::custom("delay",
                  "The number of steps by which the activity arrives later. With a list, the connection has a separate "
                  "set of weights for each delay.",
                  "a whole number, or a list of them")
          .fallback("0"),
      Key::custom("delay_time",
                  "The delay as a time in the unit of `dt`, rounded to whole steps. Give this key or `delay`.",
                  "a time, or a list of them")
          .optional("as `delay` says"),
      Key::custom("release",
                  "The probability that a synapse transmits, drawn anew for each synapse on each step. With `rate`, a "
                  "synapse transmits an activity of 1 with the probability A · dt.",
                  "a number from 0 to 1, or rate", {"rate"})
          .optional("always"),
      Key::custom("learn",
                  "The rule that changes the weights during the run, for a `conv`, `conv_transpose`, `local`, `patch`, "
                  "`dense` or `sparse` connection. The final weights are saved as NAME.weights.npy.",
                  "a learning rule, or none", {"none"})
          .optional("none"),
      Key::custom("normalise",
                  "Normalises the weights at the start and after each change by `learn`, for a `conv`, "
                  "`conv_transpose`, `local`, `dense` or `sparse` connection. A list is applied in order.",
                  "a normaliser, a list of them, or none", {"none"})
          .optional("none"),
      Key::choice("route",
                  "The kernels or the library that compute this connection; `gsyn list` describes each route. This key "
                  "overrides the option `--route`.",
                  route_choices())
          .fallback("auto"),
      Key::number("weighting",
                  "A factor on the connection's result, but not on its bias. A `clone` or `transpose` of the "
                  "connection does not inherit the factor.")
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
                             "When the weights change: for a value of N, after steps N, 2N, 3N and so on; for "
                             "`sample`, after each sample's last step; for `once`, after the step `at`.",
                             "a number of steps, sample or once", {"sample", "once"})
                     .fallback("1"),
                 followed_input_key(), at_key()}},
      normalisers{"normaliser", {}} {}

}  // namespace gsyn
