// What must be known of all layers and connections before any is translated.

#include <cmath>

#include "core/text.hpp"
#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

// It bounds the recursion, and tells a circle.
constexpr Index longest_chain_of_originals = 100;

Index scaled_length(const Column& column, const Settings& keys, const char* scale_key, const char* column_key) {
  if (keys.flag("broadcastFlag", false)) return 1;
  const double length = keys.number(scale_key, 1) * static_cast<double>(column.keys.whole(column_key, {}, 1));
  if (length < 0.5 || length > Settings::largest_whole || std::abs(length - std::round(length)) > 1e-4)
    keys.fail(scale_key, fmt::format("times the column's {} it gives {:g}, expected a whole number of 1 or more",
                                     column_key, length));
  return std::llround(length);
}

void survey_layer(const Column& column, Sheet& sheet, Index depth) {
  const Settings& keys = sheet.keys;
  if (sheet.ny > 0) return;
  sheet.own_phase = keys.whole("phase", 0, 0);
  sheet.mirrors = keys.flag("mirrorBCflag", false);
  if (!sheet.mirrors) sheet.border = keys.number(sheet.is_input() ? "padValue" : "valueBC", 0);
  sheet.has_margin = sheet.is_input() && keys.flag("useInputBCflag", false) && !sheet.mirrors;
  const Index ny = scaled_length(column, keys, "nyScale", "ny");
  sheet.nx = scaled_length(column, keys, "nxScale", "nx");
  sheet.nf = keys.whole("nf", 1, 1);
  if (!sheet.is_view() && !sheet.follows_input() && !sheet.recodes()) return void(sheet.ny = ny);
  const char* key = sheet.is_label() ? "inputLayerName" : "originalLayerName";
  Sheet& original = column.find(column.sheet_names, keys, key, "layer");
  if (depth > longest_chain_of_originals) keys.fail(key, "the originals form a circle, or a chain of more than 100");
  survey_layer(column, original, depth + 1);
  if (sheet.follows_input() && !original.is_input()) keys.fail(key, quote(original.name) + " is no input layer");
  sheet.original = &original;
  if (sheet.is_label()) return void(sheet.ny = ny);
  if ((keys.has("nyScale") && ny != original.ny) || (keys.has("nxScale") && sheet.nx != original.nx) ||
      (keys.has("nf") && sheet.nf != original.nf && !sheet.recodes()))
    keys.fail(key, fmt::format("{} has ny, nx and nf of {}, expected this layer's", quote(original.name),
                               format_list(original.shape())));
  std::tie(sheet.ny, sheet.nx) = std::tie(original.ny, original.nx);
  if (!sheet.recodes()) sheet.nf = original.nf;
  if (!sheet.follows_input()) return;
  std::tie(sheet.own_phase, sheet.mirrors, sheet.has_margin) =
      std::tie(original.own_phase, original.mirrors, original.has_margin);
  sheet.border = 0;
}

// A RescaleLayer reads its original within a phase, where gsyn's connections see the step before. The layers of such a
// phase get one each, and their other connections a delay.
void number_phases(Column& column) {
  std::set<Index> split;
  for (const Sheet& sheet : column.sheets) {
    if (sheet.is({"RescaleLayer"}) && sheet.original != nullptr && sheet.original->own_phase == sheet.own_phase)
      split.insert(sheet.own_phase);
  }
  const auto order = [&split](const Sheet& sheet) {
    return std::pair(sheet.own_phase, split.contains(sheet.own_phase) ? sheet.number : 0);
  };
  std::map<std::pair<Index, Index>, Index> phases;
  for (const Sheet& sheet : column.sheets) {
    phases[order(sheet)] = 0;
    // Its helper needs the phase before it.
    if (sheet.is({"BackgroundLayer"})) phases[{sheet.own_phase, order(sheet).second - 1}] = 0;
  }
  column.last_phase = -1;
  for (auto& [key, phase] : phases) phase = ++column.last_phase;
  for (Sheet& sheet : column.sheets) sheet.phase = phases.at(order(sheet));
}

std::pair<Sheet*, Sheet*> ends_of(const Column& column, const Settings& keys) {
  const std::string& name = keys.name();
  const bool is_named = !keys.text("preLayerName", "").empty() || !keys.text("postLayerName", "").empty();
  const auto is_layer = [&column](const std::string& end) {
    return column.sheet_names.contains(end) || column.refused_names.contains(end);
  };
  const auto is_surveyed = [&column](const std::string& end) {
    return column.sheet_names.contains(end) && column.sheet_names.at(end)->ny > 0;
  };
  for (std::size_t at = name.find("To"); !is_named && at != std::string::npos; at = name.find("To", at + 1)) {
    const std::string pre = name.substr(0, at);
    const std::string post = name.substr(at + 2);
    if (!is_layer(pre) || !is_layer(post)) continue;
    if (!is_surveyed(pre) || !is_surveyed(post)) throw Abandoned();
    return {column.sheet_names.at(pre), column.sheet_names.at(post)};
  }
  return {&column.sheet(keys, "preLayerName"), &column.sheet(keys, "postLayerName")};
}

PatchAxis patch_axis(const Settings& keys, const char* key, Index pre, Index post) {
  const Index size = keys.whole(key, {}, 1, WindowAxis::longest_kernel);
  if (const std::optional<PatchAxis> axis = PatchAxis::of(size, pre, post);
      axis && size * axis->stride <= WindowAxis::longest_kernel)
    return *axis;
  if (std::max(pre, post) % std::min(pre, post) != 0)
    keys.fail(key, fmt::format("the layers have {} and {} cells along this axis, expected a ratio that is a power of 2",
                               pre, post));
  keys.fail(key, fmt::format("found {} from {} cells to {}, expected {}", size, pre, post,
                             post > pre ? fmt::format("a multiple of {} that can be centred", post / pre)
                                        : "an odd number, and a window of at most 2^20 cells"));
}

void survey_link(const Column& column, Link& link, Index depth);

Link& borrow(const Column& column, Link& link, Index depth) {
  const Settings& keys = link.keys;
  const char* key = "originalConnName";
  Link& original = column.find(column.link_names, keys, key, "connection");
  if (depth > longest_chain_of_originals) keys.fail(key, "the originals form a circle, or a chain of more than 100");
  survey_link(column, original, depth + 1);
  const bool unpools = link.is({"TransposePoolingConn"});
  if (unpools ? !original.is({"PoolingConn"}) : !original.has_weights())
    keys.fail(key, fmt::format("{} is a {}, expected {}", quote(original.name()), original.keys.type(),
                               unpools ? "a PoolingConn" : "a connection with weights"));
  const bool turns = link.is({"TransposeConn", "FeedbackConn", "TransposePoolingConn"});
  if (link.is({"CopyConn", "PlasticCloneConn"}) && original.turned)
    keys.fail(key, "a transpose is not supported here; name the connection that it turns");
  link.root = link.is({"CopyConn"}) ? &link : original.root;
  link.source = original.source;
  link.turned = original.turned != turns;
  link.geometry = turns ? original.geometry.transposed() : original.geometry;
  link.arbors = original.arbors;
  return original;
}

void read_delays(const Column& column, Link& link) {
  constexpr double longest = 1000;
  const Settings& keys = link.keys;
  std::vector<double> times =
      link.is({"PoolingConn", "TransposePoolingConn"}) ? std::vector<double>{} : keys.numbers("delay");
  if (times.size() <= 1) times.resize(link.arbors, times.empty() ? 0 : times[0]);
  if (std::ssize(times) != link.arbors)
    keys.fail("delay", fmt::format("found {} delays, expected one, or one for each of the {} arbors", times.size(),
                                   link.arbors));
  for (const double time : times) {
    const double steps = std::nearbyint(time / column.dt);
    if (steps < 0 || steps > longest)
      keys.fail("delay", fmt::format("{:g} lasts {:g} steps, expected 0 to 1000", time, steps));
    link.delays.push_back(static_cast<Index>(steps));
  }
}

void survey_link(const Column& column, Link& link, Index depth) {
  constexpr Index most_arbors = 256;
  const Settings& keys = link.keys;
  if (link.pre != nullptr) return;
  const bool borrows = !link.is({"HyPerConn", "MomentumConn", "PoolingConn", "IdentConn", "RescaleConn", "WTAConn"});
  const Link* original = borrows ? &borrow(column, link, depth) : nullptr;
  const auto [pre, post] = original != nullptr && link.is({"FeedbackConn"}) ? std::pair(original->post, original->pre)
                                                                            : ends_of(column, keys);
  const PatchGeometry& g = link.geometry;
  if (link.is({"HyPerConn", "MomentumConn", "PoolingConn"})) {
    const bool pools = link.is({"PoolingConn"});
    link.root = link.source = &link;
    link.geometry = {patch_axis(keys, "nyp", pre->ny, post->ny), patch_axis(keys, "nxp", pre->nx, post->nx), pre->nf,
                     post->nf, pools || keys.flag("sharedWeights", true)};
    link.arbors = keys.whole("numAxonalArbors", 1, 1, pools ? 1 : most_arbors);
    if (const Index nfp = keys.whole("nfp", -1, -1); nfp > 0 && nfp != post->nf)
      keys.fail("nfp", fmt::format("found {}, expected the post layer's nf, which is {}", nfp, post->nf));
    checked_count(std::array{link.arbors, g.owners(g.y), g.owners(g.x), g.inputs, g.y.size, g.x.size, g.outputs});
  }
  if (borrows && (pre->shape() != std::vector{g.y.pre, g.x.pre, g.inputs} ||
                  post->shape() != std::vector{g.y.post(), g.x.post(), g.outputs})) {
    keys.fail("originalConnName",
              fmt::format("found layers with ny, nx and nf of {} and {}, expected {} and {}", format_list(pre->shape()),
                          format_list(post->shape()), format_list(std::vector{g.y.pre, g.x.pre, g.inputs}),
                          format_list(std::vector{g.y.post(), g.x.post(), g.outputs})));
  }
  link.delays.clear();
  read_delays(column, link);
  pre->halo = {std::max(pre->halo[0], g.y.margin()), std::max(pre->halo[1], g.x.margin())};
  std::tie(link.pre, link.post) = std::pair(pre, post);
}

void equalise_halos(Column& column) {
  std::multimap<Sheet*, Sheet*> partners;
  for (const Link& link : column.links) {
    if (link.pre == nullptr || !link.has_weights() || link.source == &link) continue;
    const Link& original = *column.link_names.at(link.keys.text("originalConnName"));
    const bool turns = link.turned != original.turned;
    for (const auto& [own, other] : {std::pair(link.pre, turns ? original.post : original.pre),
                                     {link.post, turns ? original.pre : original.post}}) {
      partners.emplace(own, other);
      partners.emplace(other, own);
    }
  }
  for (Sheet& sheet : column.sheets) {
    if (sheet.original != nullptr && sheet.is({"InputRegionLayer"}))
      partners.insert({{&sheet, sheet.original}, {sheet.original, &sheet}});
  }
  std::set<Sheet*> seen;
  for (Sheet& start : column.sheets) {
    std::vector<Sheet*> family;
    if (seen.insert(&start).second) family.push_back(&start);
    std::array<Index, 2> widest{};
    for (std::size_t i = 0; i < family.size(); ++i) {
      widest = {std::max(widest[0], family[i]->halo[0]), std::max(widest[1], family[i]->halo[1])};
      for (auto [partner, end] = partners.equal_range(family[i]); partner != end; ++partner) {
        if (seen.insert(partner->second).second) family.push_back(partner->second);
      }
    }
    for (Sheet* member : family) member->halo = widest;
  }
}

void join_normaliser(const Column& column, Link& link) {
  const auto method = [](const Link& of) {
    return of.keys.text("normalizeMethod").empty()
               ? "none"
               : of.keys.choice("normalizeMethod", {"none", "normalizeSum", "normalizeL2", "normalizeMax",
                                                    "normalizeContrastZeroMean", "normalizeGroup"});
  };
  if (method(link) == "none") return;
  Link& head = method(link) == "normalizeGroup"
                   ? column.find(column.link_names, link.keys, "normalizeGroupName", "connection")
                   : link;
  if (head.pre == nullptr) throw Abandoned();
  if (!head.has_weights() || head.root != &head || method(head) == "none" || method(head) == "normalizeGroup")
    link.keys.fail("normalizeGroupName", quote(head.name()) + " has no normaliser of its own");
  if (head.arbors != link.arbors || head.geometry.patches() != link.geometry.patches() ||
      head.geometry.shared != link.geometry.shared)
    link.keys.fail("normalizeGroupName", quote(head.name()) + " has other arbors, patches or sharedWeights");
  link.head = &head;
  head.group.push_back(&link);
}

// A copy takes the type of its source. `general` has the sources for which a `local` will not do.
PatchOrder::Kind kind_of(const Link& source, const std::set<const Link*>& general) {
  using Kind = PatchOrder::Kind;
  const PatchGeometry& g = source.geometry;
  const bool strides = g.y.stride * g.x.stride > 1;
  const bool upsamples = g.y.upsampling * g.x.upsampling > 1;
  if (!g.shared) return upsamples || general.contains(&source) ? Kind::patches : Kind::local;
  if (strides) return upsamples ? Kind::patches : Kind::conv;
  // The planner knows a sparse code's loop by a transposed convolution that leaves it.
  return upsamples || source.pre->is_sparse_code() ? Kind::conv_transpose : Kind::conv;
}

}  // namespace

void survey_layers(Column& column) {
  for (Sheet& sheet : column.sheets) attempt(sheet.keys, [&] { survey_layer(column, sheet, 0); });
  number_phases(column);
}

void survey_connections(Column& column) {
  std::vector<Link*> weighted;
  for (Link& link : column.links) attempt(link.keys, [&] { survey_link(column, link, 0); });
  equalise_halos(column);
  for (Link& link : column.links) {
    if (link.pre == nullptr) continue;

    if (link.has_weights()) weighted.push_back(&link);
    if (link.has_weights() && link.root == &link) attempt(link.keys, [&] { join_normaliser(column, link); });
  }
  // A local connection lacks the entries that feed no neuron, which normalisers count.
  std::set<const Link*> general;
  for (const Link* link : weighted) {
    attempt(link->keys, [&] {
      if (link->turned && link->root->pre->has_margin) general.insert(link->source);
      if (link->root != link || !normalises_changes(*link) || !learning_beat(column, *link->source)) return;
      for (const Link* member : link->head->group) general.insert(member->source);
    });
  }
  for (Link* link : weighted) link->kind = kind_of(*link->source, general);
}

}  // namespace gsyn::pv
