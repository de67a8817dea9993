// The layers whose activity is an expression.

#include "core/text.hpp"
#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

std::string firm_cost(const Column& column, const Sheet& sheet) {
  const Settings* keys = &sheet.keys;
  if (sheet.is({"DependentFirmThresholdCostLayer"})) keys = &column.sheet(*keys, "originalLayerName").keys;
  const double bend = keys->number("VThresh") + keys->number("VWidth", 0);
  if (bend <= 0 || is_infinite(bend))
    keys->fail("VThresh", "with VWidth it must be above 0, for the cost of " + quote(sheet.name));
  return fmt::format("abs(v) * (1 - abs(v) / {0} / 2) if abs(v) <= {0} else {0} / 2", bend);
}

// Sums the features of `pre` into those of `post` where joins(pre feature, post feature) holds.
void add_recoding(Column& column, const Sheet& pre, const Sheet& post, const std::string& name, Index age,
                  const std::function<bool(Index, Index)>& joins) {
  const auto weights = [joins, inputs = pre.nf, outputs = post.nf] {
    std::vector<float> values(inputs * outputs);
    for (Index i = 0; i < std::ssize(values); ++i) values[i] = joins(i % inputs, i / inputs) ? 1 : 0;
    return values;
  };
  column.connections.add(name, Column::connection(post.keys.location(), "conv", pre, post, {age})
                                   .set("kernel", 1)
                                   .set("weights", column.array(name, {post.nf, pre.nf, 1, 1}, weights)));
}

std::string bins(Column& column, const Sheet& sheet, Index age) {
  const Settings& keys = sheet.keys;
  if (sheet.original->nf != 1) keys.fail("originalLayerName", quote(sheet.original->name) + " must have one feature");
  const double least = keys.number("binMin", 0);
  const double most = keys.number("binMax", 1);
  if (most <= least) keys.fail("binMax", fmt::format("found {:g}, expected more than binMin", most));
  if (sheet.has_halo() && !sheet.mirrors) keys.differs("originalLayerName", "also sorts the halo into bins");
  add_recoding(column, *sheet.original, sheet, sheet.name + ".spread", age + keys.whole("delay", 0, 0, 1000),
               [](Index /*from*/, Index /*to*/) { return true; });
  const std::string value = fmt::format("clip(v, {}, {})", least, most);
  const float width = static_cast<float>(most - least) / static_cast<float>(sheet.nf);
  const int outside = keys.flag("zeroNeg", true) ? 0 : -1;
  const double sigma = keys.number("binSigma", 0);
  // PetaVision counts the centres of smooth bins from 0, and not from binMin.
  const std::string inside = sigma == 0
                                 ? fmt::format("1 if min(floor(({} - {}) / {}), {}) == feature else {}", value, least,
                                               width, sheet.nf - 1, outside)
                                 : fmt::format("exp(-(({} / {} - feature - 0.5) / {}) ** 2 / 2)", value, width, sigma);
  return keys.flag("zeroDCR", false) ? fmt::format("{} if {} == 0 else {}", outside, value, inside) : inside;
}

// The first features count the original's active ones.
std::string background(Column& column, const Sheet& sheet, Index age) {
  const Settings& keys = sheet.keys;
  const Sheet& original = *sheet.original;
  const Index copies = keys.whole("repFeatureNum", 1, 1);
  if (sheet.nf != (original.nf + 1) * copies)
    keys.fail("nf", fmt::format("found {}, expected {}", sheet.nf, (original.nf + 1) * copies));
  const Sheet active{.keys = keys, .name = sheet.name + ".active", .nf = original.nf, .phase = sheet.phase - 1};
  column.layers.add(active.name, Mapping(keys.location())
                                     .set("type", "formula")
                                     .set("shape", original.shape())
                                     .set("phase", active.phase)
                                     .set("output", "v != 0"));
  column.connections.add(active.name, Column::connection(keys.location(), "identity", original, active, {age}));
  add_recoding(column, active, sheet, sheet.name + ".count", 0,
               [copies](Index /*from*/, Index to) { return to < copies; });
  add_recoding(column, original, sheet, sheet.name + ".spread", age,
               [copies](Index from, Index to) { return to / copies == from + 1; });
  return fmt::format("v == 0 if feature < {} else v", copies);
}

}  // namespace

void describe_formula(Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  layer.set("type", "formula");
  if (sheet.recodes()) {
    const Index age = sheet.original->own_phase < sheet.own_phase ? 0 : 1;
    layer.set("output", (sheet.is({"BinningLayer"}) ? bins : background)(column, sheet, age))
        .set("step_zero", "silent");
    return;
  }
  layer.set("output", sheet.is({"GaussianNoiseLayer"})
                          ? fmt::format("v + {} + {} * randn()", keys.number("mu", 0), keys.number("sigma", 1))
                          : firm_cost(column, sheet));
  set_start(column, sheet, layer);
}

void add_dropout(Column& column, const Sheet& sheet, Mapping& layer) {
  constexpr Index most = 99;
  const Index percent = sheet.keys.whole("probability", 0, 0);
  if (percent > most) sheet.keys.warn("probability", "it is taken as 99, as in PetaVision");
  if (percent == 0) return;
  const std::string name = sheet.name + ".kept";
  column.layers.add(name, Mapping(sheet.keys.location())
                              .set("type", "stimulus")
                              .set("shape", sheet.shape())
                              .set("phase", -1)
                              .set("output", fmt::format("100 * rand() >= {}", std::min(percent, most)))
                              .set("step_zero", "update"));
  layer.set("mask", name);
}

}  // namespace gsyn::pv
