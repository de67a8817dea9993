// The layers that look into another.

#include <cmath>

#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

void set_sigmoid(const Settings& keys, Mapping& layer) {
  const double rest = keys.number("Vrest", -70);
  const double middle = (keys.number("VthRest", -55) + rest) / 2;
  const double alpha = keys.number("SigmoidAlpha", 0.1);
  const double steepness = std::log(1 / alpha - 1) / (middle - rest) * (keys.flag("InverseFlag", false) ? -1 : 1);
  if (!std::isfinite(steepness) || steepness == 0)
    keys.fail("SigmoidAlpha", "expected one between 0 and 1 other than 0.5, and a VthRest other than Vrest");
  layer.set("step_zero", "silent");
  if (keys.flag("SigmoidFlag", true)) {
    layer.set("transfer", "sigmoid")
        .set("threshold", middle)
        .set("width", 1 / (2 * std::abs(steepness)))
        .set_unless("falling", steepness < 0, false);
    return;
  }
  const double reach = std::log(3.0) / std::abs(steepness);
  const double first = steepness > 0 ? 0 : 1;
  layer.set("transfer", "piecewise")
      .set("points", std::vector<std::vector<double>>{{middle - reach, first}, {middle + reach, 1 - first}});
}

void add_rescaling(Column& column, const Sheet& sheet) {
  const Settings& keys = sheet.keys;
  const Sheet& original = *sheet.original;
  const std::string method =
      keys.choice("rescaleMethod", {"maxmin", "meanstd", "pointmeanstd", "l2", "l2NoMean", "pointResponseNormalization",
                                    "softmax", "logreg", "zerotonegative"});
  Mapping rescale =
      Column::connection(keys.location(), "rescale", original, sheet, {original.phase < sheet.phase ? 0 : 1});
  if (method == "maxmin") {
    const double least = keys.number("targetMin", -1);
    rescale.set("method", "range").set("offset", least).set("spread", keys.number("targetMax", 1) - least);
  } else if (method.ends_with("meanstd")) {
    rescale.set("method", "standard")
        .set("offset", keys.number("targetMean", 0))
        .set("spread", keys.number("targetStd", 1));
  } else if (method.starts_with("l2")) {
    rescale.set("method", method == "l2" ? "standard" : "rms")
        .set("spread", 1 / std::sqrt(static_cast<double>(keys.whole("patchSize", 1, 1))));
  } else {
    rescale.set("method", method == "logreg" ? "falling_sigmoid"
                                             : (method == "zerotonegative" ? "zero_to_negative"
                                                                           : (method == "softmax" ? "softmax" : "l2")));
  }
  if (method.starts_with("point")) rescale.set("per", "cell");
  if ((method.starts_with("point") || method == "softmax") && (sheet.has_halo() || original.has_halo()))
    keys.differs("rescaleMethod", "shifts this method's result by the width of the halo");
  column.connections.add(sheet.name + ".rescale", rescale);
}

}  // namespace

void describe_view(Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  if (sheet.is({"RescaleLayer"})) return add_rescaling(column, sheet);
  const Sheet& holder = read_potential(column, keys, "originalLayerName");
  layer.set("type", "potential").set("of", holder.name);
  if (sheet.is({"SigmoidLayer"})) set_sigmoid(keys, layer);
  if (!sheet.is({"GapLayer"})) return;
  if (&holder != sheet.original)
    keys.fail("originalLayerName", "a layer that looks into another is not supported here");
  layer.set("spikelet", keys.number("ampSpikelet", 50));
  if (column.batch > 1 && holder.has_halo())
    keys.differs("originalLayerName", "misplaces the spikes of later batch elements where the original has a halo");
}

}  // namespace gsyn::pv
