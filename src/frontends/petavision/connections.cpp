#include <cmath>

#include "core/text.hpp"
#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

constexpr Index gap_channel = 3;

struct Channel {
  std::string name = "none";
  double weighting = 1;
};

double drive_coefficient(const Settings& keys, Index code) {
  const std::vector<double> indices = keys.numbers("channelIndices");
  const std::vector<double> coefficients = keys.numbers("channelCoefficients");
  if (indices.size() != coefficients.size())
    keys.fail("channelCoefficients",
              fmt::format("found {} values, expected the {} of channelIndices", coefficients.size(), indices.size()));
  double coefficient = code == 0 ? 1 : (code == 1 ? -1 : 0);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (std::nearbyint(indices[i]) == static_cast<double>(code)) coefficient = coefficients[i];
  }
  return keys.type() == "ANNErrorLayer" ? coefficient * keys.number("errScale", 1) : coefficient;
}

Channel channel_of(const Link& link) {
  const Sheet& post = *link.post;
  const Index code = link.keys.whole("channelCode", {}, -1);
  if (code < 0 || post.is({"ConstantLayer"})) return {};
  if (post.is_input() || post.original != nullptr || post.is({"PoolingIndexLayer"}))
    link.keys.fail("postLayerName",
                   fmt::format("{} is a {}, which takes no connections", quote(post.name), post.keys.type()));
  Index channels = post.is({"Retina", "PtwiseProductLayer", "PtwiseQuotientLayer"}) ? 2 : 0;
  if (post.is({"ANNSquaredLayer"})) channels = 1;
  if (post.is({"LIF", "LIFGap"})) channels = post.is({"LIF"}) ? gap_channel : gap_channel + 1;
  if (code < channels) return {std::array{"excitatory", "inhibitory", "slow_inhibitory", "gap"}.at(code)};
  const double coefficient = channels > 0 ? 0 : drive_coefficient(post.keys, code);
  if (coefficient != 0) return {coefficient > 0 ? "excitatory" : "inhibitory", std::abs(coefficient)};
  if (code > 1 || channels == 1)
    link.keys.warn("channelCode", fmt::format("{} makes no use of channel {}", quote(post.name), code));
  return {};
}

Mapping own_weights(const Column& column, const Link& link, const std::vector<Index>& ages) {
  using Kind = PatchOrder::Kind;
  const PatchGeometry& g = link.geometry;
  const char* type = std::array{"patch", "conv", "conv_transpose", "local"}.at(static_cast<std::size_t>(link.kind));
  Mapping keys = Column::connection(link.keys.location(), type, *link.pre, *link.post, ages);
  if (link.kind == Kind::patches) {
    keys.set("size", one_or_all(std::vector{g.y.size, g.x.size})).set_unless("shared", g.shared, true);
  } else {
    keys.set("kernel", one_or_all(std::vector{g.y.size * g.y.stride, g.x.size * g.x.stride}))
        .set("padding", one_or_all(std::vector{g.y.padding(), g.x.padding()}));
  }
  attempt(link.keys, [&] {
    keys.set("weights", stored_array(column, link, link.name() + ".start", start_patches(column, link)));
  });
  return keys;
}

Mapping borrowed_weights(const Link& link, const Sheet& pre, const std::vector<Index>& ages) {
  const Link& root = *link.root;
  Mapping keys = Column::connection(link.keys.location(), link.turned ? "transpose" : "clone", pre, *link.post, ages);
  keys.set("of", root.name());
  if (!link.turned || (pre.has_plain_border() && !root.pre->mirrors && !root.pre->has_margin)) return keys;
  return keys.set("edges", link.kind == PatchOrder::Kind::local ? "drop" : "own");
}

// `pre` is the link's own, or a layer of ones that stands in for it.
Mapping delivery(Column& column, const Link& link, const Sheet& pre, const std::vector<Index>& ages, Channel channel) {
  const Settings& own = link.keys;
  Mapping keys =
      Column::connection(own.location(), link.is({"WTAConn"}) ? "rescale" : "identity", pre, *link.post, ages);
  if (link.has_weights()) {
    keys = link.root == &link && &pre == link.pre ? own_weights(column, link, ages) : borrowed_weights(link, pre, ages);
  } else if (link.root != nullptr) {
    keys = link.turned ? unpooling(column, link, pre, ages, channel.weighting)
                       : pooling(link, pre, ages, channel.weighting);
  } else if (link.is({"WTAConn"})) {
    keys.set("method", "max");
  } else if (link.is({"RescaleConn"})) {
    keys.set("scale", own.number("scale", 1));
  }
  return keys.set_unless("channel", channel.name, "excitatory").set_unless("weighting", channel.weighting, 1);
}

// What the connection delivers of ones, halo included.
void add_gap_strength(Column& column, const Link& link) {
  if (link.has_weights() && learning_beat(column, *link.source))
    link.keys.fail("channelCode", "gap junctions that learn are not supported");
  const Sheet ones{.keys = link.pre->keys, .name = link.pre->name + ".ones", .phase = -1, .border = 1};
  if (column.layers.value().entry(ones.name) == nullptr) {
    column.layers.add(ones.name, Mapping(link.keys.location())
                                     .set("type", "linear")
                                     .set("shape", link.pre->shape())
                                     .set("phase", ones.phase)
                                     .set("border", 1)
                                     .set("start", 1)
                                     .set("every", "never"));
  }
  column.connections.add(link.name() + ".strength",
                         delivery(column, link, ones, std::vector<Index>(link.arbors), {"gap_strength"}));
}

void set_changes(Column& column, const Link& link, Mapping& keys) {
  const std::optional<Beat> beat = learning_beat(column, *link.source);
  if (link.is({"PlasticCloneConn"}) && link.root != link.source)
    link.keys.fail("originalConnName", "a CopyConn does not learn, so it has no plastic clone");
  if (!beat) return;
  if (link.is({"PlasticCloneConn"})) keys.set("teaches", true);
  if (link.root != &link) return;
  link.source == &link ? set_learning(column, link, *beat, keys) : void(keys.set("copies", link.source->name()));
  set_normalising(link, keys);
}

void tell_of_faults(const Column& column, const Link& link, const std::map<std::pair<Sheet*, double>, Index>& sharing) {
  const Settings& keys = link.keys;
  const Settings& pre = link.pre->keys;
  const bool takes_packed = keys.flag("updateGSynFromPostPerspective", false);
  const bool is_delayed = std::ranges::max(link.delays) > 0;
  if (is_delayed && pre.flag("sparseLayer", false) &&
      (link.pre->is_input() || !pre.text("triggerLayerName", "").empty()))
    keys.differs("delay", "may deliver older activity of a sparse layer that skips updates");
  if (link.has_weights() && !link.geometry.shared && takes_packed != link.turned && !link.pre->has_plain_border())
    keys.differs("preLayerName", "mishandles the halo of non-shared weights from this perspective");
  if (link.is({"CopyConn"}) && link.head == nullptr && link.source->head != nullptr)
    keys.differs("normalizeMethod",
                 "lets a copy without a normaliser use the original's normalised weights from step 2");
  if (link.is({"WTAConn"}) && (column.batch > 1 || is_delayed))
    keys.differs({}, "corrupts memory in a WTAConn with a batch, and ignores its delay");
  if (link.is({"PoolingConn"}) && sharing.at({link.post, keys.number("channelCode")}) > 1 &&
      (takes_packed ||
       keys.choice("pvpatchAccumulateType", {"maxpooling", "sumpooling", "avgpooling"}) == "maxpooling"))
    keys.differs("channelCode", "lets this pooling overwrite what other connections add to the channel");
}

void translate_link(Column& column, const Link& link) {
  const Settings& own = link.keys;
  const Channel channel = channel_of(link);
  std::vector<Index> wanted = link.root != nullptr ? link.post->shape() : link.pre->shape();
  if (!link.has_weights()) wanted.back() = link.is({"WTAConn"}) ? 1 : link.pre->nf;
  if (link.post->shape() != wanted)
    own.refuse("postLayerName", fmt::format("{} has ny, nx and nf of {}, expected {}", quote(link.post->name),
                                            format_list(link.post->shape()), format_list(wanted)));
  // PetaVision's versions that read this key scaled a rate by dt, or by the time constant of a conductance.
  if (own.flag("convertRateToSpikeCount", false) && (column.dt != 1 || link.post->is({"LIF", "LIFGap"})) &&
      !link.pre->is({"LIF", "LIFGap"}) && !(link.pre->is({"Retina"}) && link.pre->keys.flag("spikingFlag", true)))
    own.refuse("convertRateToSpikeCount", "this key of earlier versions is not supported; scale the weights instead");
  std::vector<Index> ages = link.delays;
  for (Index& age : ages) age += link.lag();
  Mapping keys = delivery(column, link, *link.pre, ages, channel);
  if (link.has_weights()) {
    if (own.choice("pvpatchAccumulateType", {"convolve", "stochastic"}, "convolve") == "stochastic" &&
        channel.name != "none") {
      keys.set("release", "rate");
    }
    set_changes(column, link, keys);
  }
  column.connections.add(link.name(), keys);
  if (channel.name == "gap") add_gap_strength(column, link);
  if (link.is({"PoolingConn"}) && own.number("channelCode") >= 0) add_winners(column, link);
  if (!link.has_weights() || link.is({"CloneConn", "PlasticCloneConn"})) return;
  const bool compresses = own.flag("writeCompressedWeights", false);
  if (compresses && !link.geometry.shared)
    own.differs("writeCompressedWeights", "writes only a quarter of each row of non-shared weights");
  column.write_pvp(own, link.name(),
                   Mapping(own.location())
                       .set("type", "pvp")
                       .set("connection", link.name())
                       .set_unless("compressed", compresses, false));
}

}  // namespace

const std::vector<std::string>& connection_types() {
  static const std::vector<std::string> types{"HyPerConn",   "MomentumConn",  "CloneConn",    "PlasticCloneConn",
                                              "CopyConn",    "TransposeConn", "FeedbackConn", "IdentConn",
                                              "RescaleConn", "WTAConn",       "PoolingConn",  "TransposePoolingConn"};
  return types;
}

void translate_connections(Column& column) {
  std::map<std::pair<Sheet*, double>, Index> sharing;
  for (const Link& link : column.links)
    attempt(link.keys, [&] { ++sharing[{link.post, link.keys.number("channelCode")}]; });
  for (const Link& link : column.links) {
    if (link.pre == nullptr) continue;
    attempt(link.keys, [&] {
      translate_link(column, link);
      tell_of_faults(column, link, sharing);
    });
  }
}

}  // namespace gsyn::pv
