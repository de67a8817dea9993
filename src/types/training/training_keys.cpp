#include "types/training/training_keys.hpp"

#include "model/schedule.hpp"

namespace gsyn {
namespace {

Keys loss_keys() {
  return {
      Key::choice("type",
                  "`cross_entropy` takes the activity of `layer` as logits. `squared_error` is the mean of (activity − "
                  "target)² over the neurons. Both are averaged over the batch.",
                  {"cross_entropy", "squared_error"}),
      Key::text("layer", "The output layer, from whose activity the loss is computed.", "a layer's name"),
      Key::text(
          "labels",
          "The class of each sample, as an array [samples]. Class k stands for neuron k of `layer`, counted from 0.",
          "a .npy or IDX file")
          .optional("the input's own labels, from its class folders, file names or HDF5 file"),
      Key::text(
          "target",
          "For `type: squared_error`: an input layer with as many neurons as `layer`, which shows the wanted activity.",
          "an input layer's name")
          .optional("1 at the label, and 0 elsewhere"),
      Key::choice("over",
                  "How the steps of a sample enter the loss: the activity of the `last` step, the `mean` or `max` of "
                  "the activity over the steps, or with `every`, the mean of the losses of all steps.",
                  {"last", "mean", "max", "every"})
          .fallback("last")};
}

Keys optimiser_keys() {
  return {
      Key::choice("type", "The update rule, which is that of PyTorch's SGD, Adam or AdamW.", {"sgd", "adam", "adamw"}),
      Key::number("rate", "The learning rate.").non_negative(),
      Key::number("momentum", "For `type: sgd`: the share of the previous update that is added to the next update.")
          .non_negative()
          .fraction()
          .optional("0"),
      Key::number("beta1", "For `adam` and `adamw`: the decay per batch of the running mean of the gradient.")
          .non_negative()
          .fraction()
          .optional("0.9"),
      Key::number("beta2", "For `adam` and `adamw`: the decay per batch of the running mean of the squared gradient.")
          .non_negative()
          .fraction()
          .optional("0.999"),
      Key::number("epsilon", "For `adam` and `adamw`: a small number that is added to the update's denominator.")
          .positive()
          .optional("1e-8"),
      Key::number("weight_decay",
                  "The strength with which weights are pulled towards 0, as in PyTorch's optimiser of the same name. "
                  "Biases, batch normalisations and neurons' parameters do not decay.")
          .non_negative()
          .optional("0.01 for adamw, and else 0")};
}

Keys surrogate_keys() {
  return {Key::choice("type",
                      "The function of x = V − threshold that stands for the derivative of a spike. The default, "
                      "`arctan`, is (alpha / 2) / (1 + (π · alpha · x / 2)²).",
                      {"arctan", "sigmoid", "fast_sigmoid", "triangle", "rectangle", "gaussian"})
              .fallback("arctan"),
          Key::number(
              "alpha",
              "The sharpness of the surrogate: a larger `alpha` confines the gradient more closely to the threshold.")
              .positive()
              .optional("2 for `arctan` and `gaussian`, 4 for `sigmoid`, 25 for `fast_sigmoid`, 1 for `triangle` and "
                        "`rectangle`"),
          Key::boolean("through_reset",
                       "Whether the gradient also passes through the spike that resets V. `false` matches "
                       "SpikingJelly's `detach_reset=True`.")
              .fallback("false")};
}

Keys penalty_keys() {
  return {Key::number("weight",
                      "The strength of the penalty. Each of the `layers` adds weight · mean((r − target)²) to the "
                      "loss, where r is a neuron's spikes per step.")
              .non_negative(),
          Key::number("target", "The wanted firing rate of each neuron, in spikes per step.").fallback("0"),
          Key::custom("layers", "The layers whose firing rates are penalised.", "a list of layers' names")
              .optional("all spiking layers")};
}

Keys validation_keys() {
  return {Key::custom("source",
                      "The validation data, which replace the `source` of the input layer. With several input layers, "
                      "give a path for each.",
                      "a path, or a mapping from input layers' names to paths")
              .optional("the training's source"),
          Key::text("labels", "The class of each sample in the validation's `source`, as an array [samples].",
                    "a .npy or IDX file")
              .optional("the `labels` of the loss"),
          Key::custom("samples",
                      "The range of samples to validate on, without the stop. Within the training's own source, the "
                      "range must not overlap the input layer's `samples`.",
                      "[start, stop]")
              .optional("all")};
}

}  // namespace

Keys training_keys() {
  return {
      Key::custom("loss", "The loss that training minimises. Its keys are those of `training.loss`.", "a mapping"),
      Key::custom("optimiser",
                  "The rule that updates the weights after each batch. Its keys are those of `training.optimiser`.",
                  "a mapping"),
      Key::custom(
          "surrogate",
          "The smooth function that stands for the derivative of a spike. Its keys are those of `training.surrogate`.",
          "a mapping")
          .optional("{type: arctan, alpha: 2}"),
      Key::choice("schedule",
                  "How the learning rate changes after `warm_up`. `cosine` lowers the rate to 0 along half a period of "
                  "a cosine.",
                  {"constant", "cosine"})
          .fallback("constant"),
      Key::integer("schedule_batches",
                   "For `schedule: cosine`: the number of batches, including `warm_up`, after which the learning rate "
                   "reaches 0.",
                   1, most_steps)
          .optional("all batches of the input's `epochs`"),
      Key::integer("warm_up",
                   "The number of first batches over which the learning rate rises linearly to the optimiser's `rate`.",
                   0, most_steps)
          .fallback("0"),
      Key::number(
          "clip",
          "The largest L2 norm of all of a batch's gradients together. Larger gradients are scaled down to this norm.")
          .positive()
          .optional("never"),
      Key::integer("truncate",
                   "Truncates backpropagation through time: with a value of N, no gradient passes back across steps N, "
                   "2N, 3N and so on.",
                   1, most_steps)
          .optional("never"),
      Key::custom("dropout",
                  "For each named layer, the probability p that a neuron is silent for a whole training sample. The "
                  "activity of the other neurons is divided by 1 − p.",
                  "a mapping from layers' names to shares below 1")
          .optional("none"),
      Key::custom("rate_penalty",
                  "Adds a term to the loss that keeps firing rates near a target. Its keys are those of "
                  "`training.rate_penalty`.",
                  "a mapping")
          .optional("none"),
      Key::custom("parameters",
                  "The neuron parameters to train beside the weights, such as `[cells.tau]`. A mapping such as "
                  "`{cells.tau: feature}` trains one value for the whole layer, for each feature or for each neuron.",
                  "a list of LAYER.KEY, or a mapping from those to layer, feature or neuron")
          .optional("none"),
      Key::custom("frozen",
                  "The connections, or single arrays of connections, that training leaves unchanged, such as `[first, "
                  "second.bias]`.",
                  "a list of connections' names, each with or without a key")
          .optional("nothing"),
      Key::custom("validation",
                  "The samples on which the model is tested after each epoch. The weights of the best epoch are saved. "
                  "Its keys are those of `training.validation`.",
                  "a mapping")
          .optional("none; the last weights are saved")};
}

std::vector<std::pair<std::string, Keys>> training_parts() {
  return {{"loss", loss_keys()},
          {"optimiser", optimiser_keys()},
          {"surrogate", surrogate_keys()},
          {"rate_penalty", penalty_keys()},
          {"validation", validation_keys()}};
}

}  // namespace gsyn
