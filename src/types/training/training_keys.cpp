#include "types/training/training_keys.hpp"

#include "model/schedule.hpp"

namespace gsyn {
namespace {

Keys loss_keys() {
  return {Key::choice("type", "squared_error takes the mean over the neurons. Both take the mean over the batch.",
                      {"cross_entropy", "squared_error"}),
          Key::text("layer", "The layer whose activity is judged.", "a layer's name"),
          Key::text("labels", "[samples], with neurons counted from 0.", "a .npy or IDX file")
              .optional("the input's class folders"),
          Key::text("target", "For squared_error: an input layer of the same size, whose activity is the right one.",
                    "an input layer's name")
              .optional("1 at the label, and 0 elsewhere"),
          Key::choice("over",
                      "Which activity counts: that of a sample's last step, or its mean or maximum over the steps. "
                      "every takes the mean of each step's own loss.",
                      {"last", "mean", "max", "every"})
              .fallback("last")};
}

Keys optimiser_keys() {
  return {Key::choice("type", "As in PyTorch.", {"sgd", "adam", "adamw"}),
          Key::number("rate", "The learning rate.").non_negative(),
          Key::number("momentum", "For sgd.").non_negative().fraction().optional("0"),
          Key::number("beta1", "For adam and adamw.").non_negative().fraction().optional("0.9"),
          Key::number("beta2", "For adam and adamw.").non_negative().fraction().optional("0.999"),
          Key::number("epsilon", "For adam and adamw.").positive().optional("1e-8"),
          Key::number("weight_decay", "It spares biases, batch normalisations and neurons' parameters.")
              .non_negative()
              .optional("0.01 for adamw, and else 0")};
}

Keys surrogate_keys() {
  return {Key::choice("type", "The slope of a spike at x = V − threshold.",
                      {"arctan", "sigmoid", "fast_sigmoid", "triangle", "rectangle", "gaussian"})
              .fallback("arctan"),
          Key::number("alpha", "Larger is narrower.")
              .positive()
              .optional("2, 4, 25, 1, 1 and 2, in the order of the types"),
          Key::boolean("through_reset", "Whether the gradient also passes through the spike within a reset.")
              .fallback("false")};
}

Keys penalty_keys() {
  return {
      Key::number("weight",
                  "For each layer, the loss gains this times the mean square of how far each neuron's spikes a step "
                  "lie from the target.")
          .non_negative(),
      Key::number("target", "In spikes a step.").fallback("0"),
      Key::custom("layers", "Those that it applies to.", "a list of layers' names").optional("all that spike")};
}

Keys validation_keys() {
  return {Key::custom("source", "Takes the place of the input's source. Several inputs need one each.",
                      "a path, or a mapping from input layers' names to paths")
              .optional("the same source"),
          Key::text("labels", "Those of that source.", "a .npy or IDX file").optional("as for the loss"),
          Key::custom("samples", "Takes only these. Of the training's own source, they must be others than it takes.",
                      "[start, stop]")
              .optional("all")};
}

}  // namespace

Keys training_keys() {
  return {
      Key::custom("loss", "What training makes small.", "a mapping"),
      Key::custom("optimiser", "How each batch changes what is trained.", "a mapping"),
      Key::custom("surrogate", "What stands for the slope of a spike.", "a mapping")
          .optional("{type: arctan, alpha: 2}"),
      Key::choice("schedule", "cosine lowers the learning rate to 0 along half a cosine.", {"constant", "cosine"})
          .fallback("constant"),
      Key::integer("schedule_batches", "The batches after which a cosine schedule reaches 0.", 1, most_steps)
          .optional("those of the input's epochs"),
      Key::integer("warm_up", "The batches over which the learning rate first rises evenly.", 0, most_steps)
          .fallback("0"),
      Key::number("clip", "Scales all gradients of a batch down to this norm.").positive().optional("never"),
      Key::integer("truncate", "No gradient passes back across a multiple of so many steps.", 1, most_steps)
          .optional("never"),
      Key::custom("dropout",
                  "Silences this share of a layer's neurons for a whole sample, and scales the others up to match.",
                  "a mapping from layers' names to shares below 1")
          .optional("none"),
      Key::custom("rate_penalty", "Keeps firing rates near a target.", "a mapping").optional("none"),
      Key::custom("parameters",
                  "The neurons' parameters to train, such as [cells.tau]. A mapping says what shares a value, as in "
                  "{cells.tau: feature}.",
                  "a list of LAYER.KEY, or a mapping from those to layer, feature or neuron")
          .optional("none"),
      Key::custom("frozen", "What stays as it is, such as [first, second.bias].",
                  "a list of connections' names, each with or without a key")
          .optional("nothing"),
      Key::custom("validation", "Samples that are tested after each epoch. The best epoch's weights are saved.",
                  "a mapping")
          .optional("the last weights are saved")};
}

std::vector<std::pair<std::string, Keys>> training_parts() {
  return {{"loss", loss_keys()},
          {"optimiser", optimiser_keys()},
          {"surrogate", surrogate_keys()},
          {"rate_penalty", penalty_keys()},
          {"validation", validation_keys()}};
}

}  // namespace gsyn
