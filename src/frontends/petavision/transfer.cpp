#include <cmath>
#include <limits>

#include "frontends/petavision/parts.hpp"
#include "neurons/built_in.hpp"

namespace gsyn::pv {
namespace {

using Points = std::vector<std::vector<double>>;

void set_points(Mapping& layer, const Points& points, double below, double above) {
  layer.set("transfer", "piecewise").set("points", points).set("slopes", std::vector{below, above});
}

void set_vertices(const Settings& keys, Mapping& layer) {
  const std::vector<double> vs = keys.numbers("verticesV");
  const std::vector<double> as = keys.numbers("verticesA");
  if (as.size() != vs.size())
    keys.fail("verticesA", fmt::format("found {} values, expected the {} of verticesV", as.size(), vs.size()));
  if (!std::ranges::is_sorted(vs)) keys.fail("verticesV", "the values fall, expected them in order");
  if (vs.size() > equations::most_points)
    keys.fail("verticesV", fmt::format("more than {} vertices are not supported", equations::most_points));
  Points points;
  for (std::size_t i = 0; i < std::max<std::size_t>(vs.size(), 2); ++i)
    points.push_back({vs[i % vs.size()], as[i % vs.size()]});
  set_points(layer, points, keys.number("slopeNegInf", 1), keys.number("slopePosInf", 1));
}

bool has_no_threshold(const Thresholds& f) { return f.level < 0 && is_infinite(f.level); }

void set_ramp(const Thresholds& f, Mapping& layer) {
  const double top = f.level + f.width;
  if (has_no_threshold(f)) {
    set_points(layer, {{f.shift, 0}, {f.shift, 0}}, 1, 1);
  } else {
    set_points(layer, {{f.level, f.below}, {top, top - f.shift}}, 0, 1);
  }
}

bool is_soft(const Thresholds& f) { return f.below == 0 && f.width == 0 && f.shift == f.level; }

}  // namespace

Thresholds Thresholds::of(const Settings& keys) {
  constexpr double largest = std::numeric_limits<float>::max();
  Thresholds f{keys.number("VThresh", -largest)};
  f = {f.level, keys.number("AMin", f.level), keys.number("AShift", 0), keys.number("VWidth", 0),
       keys.number("AMax", largest)};
  if (f.width < 0) std::tie(f.level, f.width) = std::pair(f.level + f.width, -f.width);
  if (has_no_threshold(f) && f.shift != 0) keys.differs("AShift", "skips it on the CPU where VThresh is -infinity");
  return f;
}

bool set_rate_transfer(const Settings& keys, Mapping& layer) {
  if (keys.has("verticesV")) {
    set_vertices(keys, layer);
    return true;
  }
  const Thresholds f = Thresholds::of(keys);
  const bool is_linear = has_no_threshold(f) && f.shift == 0;
  if (is_linear) {
    layer.set("transfer", "linear");
  } else if (is_soft(f)) {
    layer.set("transfer", "soft").set("threshold", f.level);
  } else {
    set_ramp(f, layer);
  }
  if (!is_infinite(f.most)) layer.set("max", f.most);
  return !is_linear || !is_infinite(f.most);
}

bool set_code_transfer(const Settings& keys, Mapping& layer) {
  if (keys.has("verticesV")) {
    set_vertices(keys, layer);
    return false;
  }
  const Thresholds f = Thresholds::of(keys);

  if (f.level < 0 || f.below != 0 || !is_infinite(f.most) || (!is_soft(f) && f.shift != 0)) {
    set_ramp(f, layer);
    if (!is_infinite(f.most)) layer.set("max", f.most);
    return false;
  }
  layer.set("threshold", f.level);
  if (f.width > 0) layer.set("transfer", "firm").set("width", f.width);
  // A V that equals VThresh passes here, and not in gsyn.
  if (f.width == 0 && !is_soft(f))
    layer.set("transfer", "hard").set("threshold", std::nextafter(static_cast<float>(f.level), 0.0F));
  return true;
}

}  // namespace gsyn::pv
