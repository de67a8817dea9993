// Potentials and weights as they are before the first step.

#include <cmath>
#include <numbers>

#include "core/random.hpp"
#include "files/formats/pvp_reader.hpp"
#include "frontends/petavision/parts.hpp"
#include "model/patch_order.hpp"

namespace gsyn::pv {
namespace {

MakeArray tabulated(Index count, Formula formula) {
  return [count, formula = std::move(formula)] {
    constexpr double largest = std::numeric_limits<float>::max();
    std::vector<float> values(count);
    for (Index i = 0; i < count; ++i) values[i] = static_cast<float>(std::clamp(formula(i), -largest, largest));
    return values;
  };
}

Formula uniform(const RandomStream& random, double least, double most) {
  return [=](Index i) { return least + (most - least) * random.uniform_pair(i)[0]; };
}

Formula levels(const RandomStream& random, double least, double most, Index count) {
  return [=, steps = static_cast<double>(count)](Index i) {
    return least + (most - least) * std::floor(random.uniform_pair(i)[0] * steps) / (steps - 1);
  };
}

Formula normal(const RandomStream& random, double mean, double deviation) {
  return [=](Index i) {
    const auto [radius, angle] = random.uniform_pair(i);
    return mean + deviation * std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi * angle);
  };
}

MakeArray potentials_in_file(const Column& column, const Sheet& sheet) {
  const Settings& keys = sheet.keys;
  const std::string path = path_in(keys, "Vfilename");
  const Index frames = keys.about("Vfilename", [&] { return count_frames(path, sheet.shape()); });
  const Index first = keys.whole("frameNumber", 0, -Settings::largest_whole) * column.batch;
  return [=, batch = column.batch, neurons = checked_count(sheet.shape())] {
    PvpReader reader(path);
    std::vector<float> values(batch * neurons);
    for (Index b = 0; b < batch; ++b) reader.read(floor_mod(first + b, frames), &values[b * neurons]);
    return values;
  };
}

Formula random_potentials(const Settings& keys, const std::string& type, const RandomStream& random) {
  if (type == "GaussianRandomV") {
    if (keys.has("sigmaV") || keys.has("maxV"))
      keys.differs("InitVType", "takes the deviation from maxV, and not from sigmaV");
    return normal(random, keys.number("meanV", 0), keys.number("sigmaV", 1));
  }
  const double least = keys.number("minV", 0);
  const double most = keys.number("maxV", least + 1);
  return type == "UniformRandomV" ? uniform(random, least, most)
                                  : levels(random, least, most, keys.whole("numValues", 2, 2));
}

// Each weight has a lot. The lowest become 0, but never the `spared` highest of a patch.
MakeArray thinned(MakeArray make, const RandomStream& random, Index entries, double share, Index spared) {
  return [=, make = std::move(make)] {
    std::vector<float> values = make();
    std::vector<double> lots(entries);
    for (Index first = 0; first < std::ssize(values); first += entries) {
      for (Index i = 0; i < entries; ++i) lots[i] = random.uniform_pair(first + i)[1];
      const auto lowest_spared = lots.begin() + std::max<Index>(entries - spared, 0);
      std::ranges::nth_element(lots, lowest_spared);
      const double bar = spared > 0 ? std::min(share, *lowest_spared) : share;
      for (Index i = first; i < first + entries; ++i) values[i] *= random.uniform_pair(i)[1] < bar ? 0.0F : 1.0F;
    }
    return values;
  };
}

Formula weight_formula(const Link& link, const std::string& type, const RandomStream& random) {
  const Settings& keys = link.keys;
  const PatchGeometry g = link.geometry;
  if (type == "Gauss2DWeight") return gaussian_weights(link);
  if (type == "CoCircWeight") return cocircular_weights(link);
  if (type == "SpreadOverArborsWeight") return weights_over_arbors(link);
  if (type == "UniformRandomWeight") return uniform(random, keys.number("wMinInit", 0), keys.number("wMaxInit", 1));
  if (type == "DiscreteUniformRandomWeight")
    return levels(random, keys.number("wMin"), keys.number("wMax"), keys.whole("numValues", {}, 2));
  if (type == "GaussianRandomWeight") {
    if (!keys.has("wGaussMean") || !keys.has("wGaussStdev"))
      keys.differs("weightInitType", "leaves the defaults of wGaussMean and wGaussStdev undefined");
    return normal(random, keys.number("wGaussMean", 0), keys.number("wGaussStdev", 1));
  }
  if (type == "UniformWeight") {
    return [g, weight = keys.number("weightInit", 0), apart = keys.flag("connectOnlySameFeatures", false)](Index i) {
      return !apart || i % g.outputs == i / g.entries() % g.patches() % g.outputs ? weight : 0;
    };
  }
  PatchGeometry unit_cell = g;
  unit_cell.shared = true;
  const auto unit_of = [g, unit_cell](Index i) { return unit_cell.patch_of(g.pre_of(i / g.entries() % g.patches())); };
  if (type == "SmartWeight") return unit_of;
  return [g, unit_of, weight = type == "OneToOneWeights" ? keys.number("weightInit", 1) : 1,
          spread = type == "OneToOneWeightsWithDelays" ? link.arbors : 1](Index i) {
    const Index feature = unit_of(i) * spread + i / g.entries() / g.patches() % spread;
    return feature < g.outputs && i % g.entries() == (g.y.size / 2 * g.x.size + g.x.size / 2) * g.outputs + feature
               ? weight
               : 0;
  };
}

}  // namespace

void set_start(const Column& column, const Sheet& sheet, Mapping& layer, std::optional<double> usual) {
  const Settings& keys = sheet.keys;
  if (column.restored.contains(&keys)) return;
  const std::string type = keys.choice(
      "InitVType",
      {"ConstantV", "ZeroV", "InitVFromFile", "UniformRandomV", "DiscreteUniformRandomV", "GaussianRandomV"},
      "ConstantV");
  if (type == "ConstantV" || type == "ZeroV") {
    constexpr double resting = -70;
    if (const double value = type == "ZeroV" ? 0 : keys.number("valueV", resting); value != usual)
      layer.set("start", value);
    return;
  }
  const std::vector shape{column.batch, sheet.ny, sheet.nx, sheet.nf};
  const RandomStream random(column.seed, sheet.name + "/start");
  layer.set("start", column.array(sheet.name + ".start", shape,
                                  type == "InitVFromFile"
                                      ? potentials_in_file(column, sheet)
                                      : tabulated(checked_count(shape), random_potentials(keys, type, random)),
                                  type == "InitVFromFile" ? keys.text("Vfilename") : ""));
}

Patches initial_patches(const Column& column, const Link& root) {
  if (const std::optional<Patches> restored = restored_patches(column, root, "W")) return *restored;
  const Link& link = *root.source;
  const Settings& keys = link.keys;
  const PatchGeometry& g = link.geometry;
  if (keys.text("weightInitType", "") == "FileWeight" || !keys.text("initWeightsFile", "").empty()) {
    const std::string path = path_in(keys, "initWeightsFile");
    const Index frame = keys.whole("frameNumber", 0, -Settings::largest_whole);
    return {keys.about("initWeightsFile", [&] { return patch_file(path, g, link.arbors, frame); }), path};
  }
  const std::string type = keys.choice(
      "weightInitType", {"FileWeight", "UniformWeight", "OneToOneWeights", "OneToOneWeightsWithDelays", "IdentWeight",
                         "SmartWeight", "Gauss2DWeight", "CoCircWeight", "SpreadOverArborsWeight",
                         "UniformRandomWeight", "GaussianRandomWeight", "DiscreteUniformRandomWeight"});
  if (type == "FileWeight") keys.fail("initWeightsFile", "this key is missing");
  const RandomStream random(column.seed, link.name() + "/weights");
  MakeArray make = tabulated(link.arbors * g.patches() * g.entries(), weight_formula(link, type, random));
  if (type != "UniformRandomWeight") return {make};
  const Index spared = keys.whole("minNNZ", 0, 0);
  const double share = keys.number("sparseFraction", 0);
  return {share > 0 ? thinned(std::move(make), random, g.entries(), share, spared) : make};
}

Value stored_array(const Column& column, const Link& link, const std::string& name, const Patches& patches) {
  const PatchOrder order{link.kind, link.geometry};
  std::vector<Index> shape = shape_of(order).stored;
  if (link.arbors > 1) shape.insert(shape.begin(), link.arbors);
  return column.array(
      name, shape,
      [order, patches] {
        const std::vector<float> all = patches.make();
        const std::size_t each = order.geometry.patches() * order.geometry.entries();
        std::vector<float> stored;
        for (std::size_t first = 0; first < all.size(); first += each) {
          const std::vector<float> one = patches_as_stored(order, std::span(all).subspan(first, each));
          stored.insert(stored.end(), one.begin(), one.end());
        }
        return stored;
      },
      patches.file);
}

}  // namespace gsyn::pv
