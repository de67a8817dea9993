// The layers with a potential of their own that do not spike, and what all layers share.

#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

constexpr float no_bound = std::numeric_limits<float>::max();

bool integrates(const Sheet& sheet) { return sheet.is_sparse_code() || sheet.is({"LeakyIntegrator", "LIF", "LIFGap"}); }

std::string trigger_behaviour(const Settings& keys) {
  if (keys.text("triggerLayerName", "").empty()) return "ignore";
  return keys.choice("triggerBehavior", {"updateOnlyOnTrigger", "resetStateOnTrigger", "ignore"},
                     "updateOnlyOnTrigger");
}

// Any other layer's V is made anew by its update.
bool is_reset(const Sheet& sheet) {
  return trigger_behaviour(sheet.keys) == "resetStateOnTrigger" && integrates(sheet);
}

Sheet& reset_source(const Column& column, const Settings& keys) {
  Sheet& named =
      column.sheet(keys, keys.text("triggerResetLayerName").empty() ? "triggerLayerName" : "triggerResetLayerName");
  Sheet* holder = potential_holder(named);
  return holder != nullptr ? *holder : named;
}

void set_trigger(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  const std::string behaviour = trigger_behaviour(keys);
  if (behaviour == "ignore" || sheet.is({"ConstantLayer"})) return;
  if (sheet.follows_input())
    return keys.warn("triggerLayerName", "it has no effect, since the layer follows its input");
  if (sheet.is_input()) keys.fail("triggerLayerName", "an input layer cannot be triggered; give it a displayPeriod");
  const Beat beat = column.trigger_of(keys).value();
  if (behaviour == "updateOnlyOnTrigger") return beat.write(layer);
  const Sheet& source = reset_source(column, keys);
  if (!is_reset(sheet)) return;
  if (source.shape() != sheet.shape())
    keys.fail("triggerResetLayerName", quote(source.name) + " has another shape than this layer");
  Mapping reset(keys.location("triggerLayerName"));
  beat.write(reset.set("layer", source.name));
  layer.set("reset_to", reset.value());
}

void set_mask(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  const std::string method = keys.choice("maskMethod", {"layer", "invertLayer", "maskFeatures", "noMaskFeatures"});
  if (method == "layer" || method == "invertLayer")
    return void(layer.set(method == "layer" ? "mask" : "inverse_mask", column.sheet(keys, "maskLayerName").name));
  std::set<Index> listed;
  if (!keys.has("featureIdxs")) keys.fail("featureIdxs", "this key is missing");
  for (const double number : keys.numbers("featureIdxs")) {
    if (number < 0 || std::round(number) >= static_cast<double>(sheet.nf))
      keys.fail("featureIdxs", fmt::format("found {:g}, expected features from 0 to {}", number, sheet.nf - 1));
    listed.insert(std::llround(number));
  }
  const Entry* most = layer.value().entry("max");
  for (const auto& [key, bound] :
       {std::pair("min", -no_bound), {"max", most != nullptr ? static_cast<float>(*most->value.number()) : no_bound}}) {
    layer.set(key, column.array(sheet.name + "." + key, {sheet.nf},
                                [listed, open = bound, nf = sheet.nf, masks_listed = method == "maskFeatures"] {
                                  std::vector<float> bounds(nf);
                                  for (Index f = 0; f < nf; ++f)
                                    bounds[f] = listed.contains(f) == masks_listed ? 0 : open;
                                  return bounds;
                                }));
  }
}

void describe_rate(Column& column, const Sheet& sheet, Mapping& layer) {
  Mapping shaped = layer;
  const bool is_shaped =
      !sheet.is({"HyPerLayer", "ConstantLayer", "PtwiseQuotientLayer"}) && set_rate_transfer(sheet.keys, shaped);
  if (is_shaped || keeps_potential(sheet) || sheet.is({"MaskLayer"})) {
    layer = shaped.set("type", "rate");
    if (!is_shaped) layer.set("transfer", "linear");
  }
  if (keeps_potential(sheet))
    layer.set("v", sheet.is({"PtwiseProductLayer"}) ? "product"
                                                    : (sheet.is({"PtwiseQuotientLayer"}) ? "quotient" : "difference"));
  if (sheet.is({"ANNSquaredLayer"})) layer.set("power", 2);
  if (sheet.is({"DropoutLayer"})) add_dropout(column, sheet, layer);
  if (sheet.is({"MaskLayer"})) set_mask(column, sheet, layer);
  if (sheet.is({"ConstantLayer"})) layer.set("every", "never");
  set_start(column, sheet, layer);
}

void describe_integrator(const Column& column, const Sheet& sheet, Mapping& layer) {
  layer.set("type", "leaky_integrator")
      .set("tau", sheet.keys.positive("integrationTime", no_bound))
      .set("drive", "jump");
  set_rate_transfer(sheet.keys, layer);
  set_start(column, sheet, layer);
}

void describe_sparse_code(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  layer.set("type", "lca").set("tau", keys.positive("timeConstantTau", 1));
  const bool is_threshold = set_code_transfer(keys, layer);
  if (sheet.is({"ISTALayer"})) {
    if (keys.has("verticesV") || Thresholds::of(keys).level < 0)
      keys.fail("VThresh", "an ISTALayer needs one of 0 or more, and no vertices");
    layer.set("method", "subgradient");
    if (!is_threshold) layer.set("threshold", Thresholds::of(keys).level);
  } else {
    const double momentum = sheet.is({"MomentumLCALayer"}) ? keys.fraction("LCAMomentumRate", 0) : 0;
    const bool self = keys.flag("selfInteract", true);
    if (!is_threshold || momentum != 0 || !self || is_reset(sheet)) layer.set("method", "lca_drive");
    layer.set("decay", "exact").set_unless("momentum", momentum, 0).set_unless("self_drive", self, true);
  }
  const std::string controller = keys.text("adaptiveTimeScaleProbe", "");
  const auto is_named = [&](const Settings* probe) {
    return probe->name() == controller && probe->type().ends_with("TimeScaleProbe");
  };
  if (column.refused_names.contains(controller)) throw Abandoned();
  if (!controller.empty() && std::ranges::none_of(column.probe_groups, is_named))
    keys.fail("adaptiveTimeScaleProbe", "there is no time-scale probe " + quote(controller));
  if (controller.empty() && column.dt != 1)
    keys.differs("timeConstantTau", "takes dt² / tau for dt / tau without a time-scale probe");
  layer.set_unless("time_scale", controller, "");
  set_start(column, sheet, layer);
}

void translate_layer(Column& column, Sheet& sheet) {
  const Settings& keys = sheet.keys;
  Mapping layer(keys.location());
  layer.set("type", "linear").set("shape", sheet.shape()).set("phase", sheet.phase);
  sheet.mirrors ? layer.set("border", "mirror") : layer.set_unless("border", sheet.border, 0);
  if (sheet.border != 0 && sheet.has_halo() && !sheet.is_input()) keys.differs("valueBC", "leaves the halo at 0");
  attempt(keys, [&] { set_trigger(column, sheet, layer); });
  if (sheet.is_input() || sheet.follows_input()) {
    describe_input(column, sheet, layer);
  } else if (sheet.is_formula()) {
    describe_formula(column, sheet, layer);
  } else if (sheet.is_view()) {
    describe_view(column, sheet, layer);
  } else if (sheet.is({"LIF", "LIFGap"})) {
    describe_lif(column, sheet, layer);
  } else if (sheet.is({"Retina"})) {
    describe_retina(column, sheet, layer);
  } else if (sheet.is_sparse_code()) {
    describe_sparse_code(column, sheet, layer);
  } else if (sheet.is({"LeakyIntegrator"})) {
    describe_integrator(column, sheet, layer);
  } else if (!sheet.is({"PoolingIndexLayer"})) {
    describe_rate(column, sheet, layer);
  }
  restore_layer(column, sheet, layer);
  column.layers.add(sheet.name, layer);
  column.write_pvp(keys, sheet.name,
                   Mapping(keys.location())
                       .set("type", "pvp")
                       .set("layer", sheet.name)
                       .set_unless("sparse", keys.flag("sparseLayer", false), false));
}

}  // namespace

const std::vector<std::string>& layer_types() {
  static const std::vector<std::string> types{"HyPerLayer",
                                              "ANNLayer",
                                              "ANNErrorLayer",
                                              "ConstantLayer",
                                              "LeakyIntegrator",
                                              "HyPerLCALayer",
                                              "MomentumLCALayer",
                                              "ISTALayer",
                                              "PtwiseProductLayer",
                                              "PtwiseQuotientLayer",
                                              "MaskLayer",
                                              "CloneVLayer",
                                              "GapLayer",
                                              "SigmoidLayer",
                                              "RescaleLayer",
                                              "LIF",
                                              "LIFGap",
                                              "Retina",
                                              "ImageLayer",
                                              "PvpLayer",
                                              "PvpListLayer",
                                              "InputRegionLayer",
                                              "FilenameParsingLayer",
                                              "FilenameParsingGroundTruthLayer",
                                              "ANNSquaredLayer",
                                              "DropoutLayer",
                                              "GaussianNoiseLayer",
                                              "FirmThresholdCostLayer",
                                              "DependentFirmThresholdCostLayer",
                                              "BinningLayer",
                                              "BackgroundLayer",
                                              "PoolingIndexLayer"};
  return types;
}

Sheet* potential_holder(Sheet& sheet) {
  Sheet* holder = &sheet;
  while (holder->original != nullptr && holder->is_view() && !holder->is({"RescaleLayer"})) holder = holder->original;
  return holder->is_input() || holder->original != nullptr || holder->is({"Retina"}) ? nullptr : holder;
}

Sheet& read_potential(const Column& column, const Settings& group, std::string_view key) {
  Sheet* holder = potential_holder(column.sheet(group, key));
  if (holder == nullptr) group.fail(key, quote(group.text(key)) + " has no V");
  holder->v_is_read = true;
  return *holder;
}

bool keeps_potential(const Sheet& sheet) {
  return integrates(sheet) || sheet.is({"PtwiseProductLayer", "PtwiseQuotientLayer", "ANNSquaredLayer"}) ||
         (sheet.is_formula() && !sheet.recodes()) ||
         (sheet.v_is_read && sheet.is({"ANNLayer", "ANNErrorLayer", "MaskLayer", "DropoutLayer"}));
}

void translate_layers(Column& column) {
  for (const Sheet& sheet : column.sheets) {
    if (sheet.ny == 0) continue;
    attempt(sheet.keys, [&] {
      if (sheet.is_view() && !sheet.is({"RescaleLayer"})) read_potential(column, sheet.keys, "originalLayerName");
      if (is_reset(sheet)) reset_source(column, sheet.keys).v_is_read = true;
    });
  }
  for (Sheet& sheet : column.sheets) {
    if (sheet.ny > 0) attempt(sheet.keys, [&] { translate_layer(column, sheet); });
  }
}

}  // namespace gsyn::pv
