#include "core/text.hpp"
#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

std::string pooling_mode(const Link& link) {
  return link.keys.choice("pvpatchAccumulateType", {"maxpooling", "sumpooling", "avgpooling"}).substr(0, 3);
}

bool upsamples_an_axis(const PatchGeometry& g) { return g.y.upsampling * g.x.upsampling > 1; }

// Where the type is a patch, which has no average.
double pooling_factor(const Link& link) {
  const PatchGeometry back = link.geometry.transposed();
  return upsamples_an_axis(link.geometry) && pooling_mode(link) == "avg"
             ? 1 / static_cast<double>(back.y.size * back.x.size)
             : 1;
}

const Sheet* index_layer(const Column& column, const Link& link) {
  if (!link.keys.flag("needPostIndexLayer", false)) return nullptr;
  const char* key = "postIndexLayerName";
  const Sheet& sheet = column.sheet(link.keys, key);
  if (pooling_mode(link) != "max") link.keys.fail("needPostIndexLayer", "only max pooling has winners");
  if (!sheet.is({"PoolingIndexLayer"}) || sheet.shape() != link.post->shape())
    link.keys.fail(key, quote(sheet.name) + " must be a PoolingIndexLayer of the post layer's shape");
  if (sheet.own_phase <= link.post->own_phase)
    link.keys.fail(key, quote(sheet.name) + " needs a later phase than the post layer");
  if (!link.post->keys.text("triggerLayerName", "").empty() || !sheet.keys.text("triggerLayerName", "").empty())
    link.keys.fail(key, "a trigger on the post layer or the index layer is not supported");
  return &sheet;
}

void check_max_unpooling(const Column& column, const Link& link) {
  const Link& original = *link.root;
  const Settings& keys = link.keys;
  const Sheet* index = index_layer(column, original);
  // On the GPU, PetaVision finds the winners again, as gsyn always does.
  if (index == nullptr && !original.keys.flag("receiveGpu", false))
    keys.fail("originalConnName", quote(original.name()) + " needs needPostIndexLayer for its transpose");
  if (upsamples_an_axis(original.geometry))
    keys.fail("originalConnName", "the transpose of a one-to-many max pooling is not supported");
  if (original.keys.number("channelCode") < 0)
    keys.fail("originalConnName", quote(original.name()) + " delivers nothing, and so has no winners");
  if (!original.geometry.margin().empty() || link.post->halo != original.pre->halo ||
      (index != nullptr && link.pre->halo != index->halo))
    keys.differs("originalConnName",
                 "keeps the larger of two values that meet in an unpooling, and misplaces them where halos differ");
}

// A transpose takes the winners of the pooling's latest delivery. Where those are not yet published, it gets a pooling
// of its own that lags by a step.
std::string pooling_to_turn(Column& column, const Link& link) {
  const Link& original = *link.root;
  const Index phase = link.post->own_phase;
  const Sheet* index = index_layer(column, original);
  if (index == nullptr || phase < original.post->own_phase || phase > index->own_phase) return original.name();
  Sheet lagging{.keys = link.keys, .name = link.name() + ".lagging", .phase = link.post->phase};
  Link twin = original;
  twin.post = &lagging;
  double weighting = 1;
  if (column.layers.value().entry(lagging.name) != nullptr) return lagging.name;
  column.layers.add(lagging.name, Mapping(link.keys.location())
                                      .set("type", "linear")
                                      .set("shape", original.post->shape())
                                      .set("phase", lagging.phase));
  column.connections.add(lagging.name, pooling(twin, *original.pre, {original.lag() + 1}, weighting));
  return lagging.name;
}

}  // namespace

Mapping pooling(const Link& link, const Sheet& pre, const std::vector<Index>& ages, double& weighting) {
  const Settings& keys = link.keys;
  const PatchGeometry& g = link.geometry;
  const std::string mode = pooling_mode(link);
  if (mode == "max" && link.pre->keys.flag("sparseLayer", false) && !keys.flag("updateGSynFromPostPerspective", false))
    keys.differs("preLayerName", "does not let the zeros of a sparse layer compete for a maximum");
  if (keys.flag("receiveGpu", false) && keys.number("channelCode") > 0)
    keys.differs("receiveGpu", "pools into a wrong place on the GPU, for channels above 0");
  weighting *= pooling_factor(link);
  Mapping pool = Column::connection(keys.location(), upsamples_an_axis(g) ? "patch" : "pool", pre, *link.post, ages);
  if (upsamples_an_axis(g))
    return pool.set("mode", mode == "max" ? "max" : "sum").set("size", one_or_all(std::vector{g.y.size, g.x.size}));
  pool.set("mode", mode == "avg" ? "average" : mode)
      .set("kernel", one_or_all(std::vector{g.y.size * g.y.stride, g.x.size * g.x.stride}))
      .set("padding", one_or_all(std::vector{g.y.padding(), g.x.padding()}))
      .set("include_border", true);
  return mode == "max" ? pool.set("ties", "last") : pool;
}

Mapping unpooling(Column& column, const Link& link, const Sheet& pre, const std::vector<Index>& ages,
                  double& weighting) {
  const Link& original = *link.root;
  if (pooling_mode(original) == "max") {
    check_max_unpooling(column, link);
  } else {
    link.keys.differs("originalConnName",
                      "takes a maximum in place of a sum when it transposes sum or average pooling, and never divides");
  }
  if (original.pre->has_margin && !original.geometry.margin().empty())
    link.keys.fail("originalConnName",
                   "this is not supported where the pooling reads the halo of an input with useInputBCflag");
  weighting *= pooling_factor(original);
  return Column::connection(link.keys.location(), "transpose", pre, *link.post, ages)
      .set("of", pooling_to_turn(column, link))
      .set("edges", "drop");
}

void add_winners(Column& column, const Link& link) {
  const Sheet* index = index_layer(column, link);
  if (index == nullptr) return;
  // A transpose finds the winners by itself, so a silent index layer would only cost time.
  const auto reads_it = [index](const Link& other) { return other.pre == index; };
  if (index->keys.number("writeStep", 0) < 0 && column.mentions[index->name] == 1 &&
      std::ranges::none_of(column.links, reads_it))
    return;
  const PatchGeometry& g = link.geometry;
  column.connections.add(link.name() + ".winners",
                         Column::connection(link.keys.location(), "patch", *link.pre, *index, {link.lag()})
                             .set("mode", "winner")
                             .set("size", one_or_all(std::vector{g.y.size, g.x.size}))
                             .set("numbered_halo", std::vector{link.pre->halo[0], link.pre->halo[1]}));
}

}  // namespace gsyn::pv
