#include "compute/ops/batch_norm.hpp"

#include <fmt/core.h>

#include "compute/ops/movement.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

void check_variances(const Weights& variances) {
  const std::vector<float> values = variances.load();
  const auto negative = std::ranges::find_if(values, [](float value) { return value < 0; });
  if (negative != values.end())
    throw InputError(fmt::format("found {} for feature {}, expected 0 or more", *negative, negative - values.begin()));
}

void warn_of_unused_keys(const Params& params, const std::string& statistics) {
  if (statistics != "running" && params.number("momentum") != TrackMoments{}.momentum)
    params.warn("momentum", "momentum only matters to statistics: running");
  if (statistics == "batch" && (params.text("mean") != "0" || params.text("variance") != "1"))
    params.warn("statistics", "statistics: batch uses neither mean nor variance");
}

Lowered build_batch_norm(Params& params, const BuildContext& context) {
  if (context.pre.shape != context.post.shape) refuse_shapes(params, context, "the same shape");
  const std::string statistics = params.text("statistics");
  const BatchNorm norm{params.number("epsilon"), statistics == "batch", {params.number("momentum")}, true};
  if (norm.tracking.momentum > 1)
    params.fail("momentum", fmt::format("found {}, expected 0 to 1", norm.tracking.momentum));
  if (statistics != "stored" && context.pre.shape.cells() * context.model.simulation.batch == 1)
    params.fail("statistics",
                fmt::format("{} needs more than one value of each feature, so a larger batch or a layer with cells",
                            statistics));
  warn_of_unused_keys(params, statistics);

  const auto read = [&](const char* key) {
    return read_weights(params, key, context, WeightShape::flat(context.pre.shape.features, "features"));
  };
  Lowered lowered{.op = norm,
                  .weights = read("scale"),
                  .parameters = {read("shift"), read("mean"), read("variance")},
                  .keys = {"scale", "shift", "mean", "variance"},
                  .adjoint = Adjoint{BatchNormBackward{norm}}};
  params.check_later("variance", [variances = lowered.parameters.back()] { check_variances(variances); });
  if (norm.training) lowered.adjoint->trace = {Copy{}, true};
  if (statistics == "running") {
    lowered.adapt = norm.tracking;
    lowered.parameters[1].adapts = lowered.parameters[2].adapts = true;
  }
  return lowered;
}

}  // namespace

void add_batch_norm_connection(Registry& registry) {
  registry.connections.add(
      {"batch_norm",
       "Batch normalisation of each feature: scale · (A − mean) / √(variance + epsilon) + shift.",
       {Key::choice("statistics",
                    "Which mean and variance are used. `stored` uses the keys `mean` and `variance`, as PyTorch's "
                    "evaluation mode does. `running` first moves these two towards the batch's statistics on each "
                    "step. `batch` uses each step's own batch statistics.",
                    {"stored", "running", "batch"})
            .fallback("stored"),
        weights_key("scale", "The factor on each normalised feature, which PyTorch calls `weight`.").fallback("1"),
        weights_key("shift", "The offset of each normalised feature, which PyTorch calls `bias`.").fallback("0"),
        weights_key("mean", "The mean of each feature, which PyTorch calls `running_mean`.").fallback("0"),
        weights_key("variance", "The variance of each feature, which PyTorch calls `running_var`.").fallback("1"),
        Key::number("epsilon", "A small number that is added to the variance, to avoid a division by 0.")
            .positive()
            .fallback("0.00001"),
        Key::number("momentum",
                    "The share, from 0 to 1, by which `mean` and `variance` move towards a batch's statistics, with "
                    "`statistics: running` and in training.")
            .non_negative()
            .fallback("0.1")},
       build_batch_norm});
}

}  // namespace gsyn
