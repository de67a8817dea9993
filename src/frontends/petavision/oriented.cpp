// The weights that depend on a synapse's direction, and on the orientations for which its neurons' features stand.

#include <cmath>
#include <numbers>

#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

using std::numbers::pi;

struct Offset {
  double along;
  double across;
};

struct Synapse {
  Index from;  // features
  Index to;
  double dy;  // in pre cells
  double dx;
  double pre_angle;
  double post_angle;

  bool is_on_the_spot() const { return dx == 0 && dy == 0; }
  Offset seen_at(double angle) const {
    return {dx * std::cos(angle) + dy * std::sin(angle), -dx * std::sin(angle) + dy * std::cos(angle)};
  }
};

struct Orientations {
  PatchGeometry g;
  double rotation, span, widest_turn;
  Index pre_count, post_count;

  explicit Orientations(const Link& link)
      : g(link.geometry),
        rotation(link.keys.number("rotate", 0) / 2),
        span(pi * link.keys.number("thetaMax", 1)),
        widest_turn(link.keys.number("deltaThetaMax", 2 * pi)),
        pre_count(count_of(link.keys, "numOrientationsPre", g.inputs)),
        post_count(count_of(link.keys, "numOrientationsPost", g.outputs)) {
    if (g.y.stride > 1) link.keys.differs("weightInitType", "puts these weights off centre where y has a stride");
  }

  static Index count_of(const Settings& keys, const char* key, Index features) {
    const Index count = keys.whole(key, 0, -1);
    return count > 0 ? count : features;
  }

  // `weigh` gets the arbor too.
  Formula formula(std::function<double(const Synapse&, Index)> weigh) const {
    return [*this, weigh = std::move(weigh)](Index i) {
      const auto [arbor, patch] = std::div(i / g.entries(), g.patches());
      const Dims pre = g.pre_of(patch);
      const Dims post = g.post_of(pre, i % g.entries());
      const auto distance = [](const PatchAxis& axis, Index from, Index to) {
        return (static_cast<double>(to) + 0.5) * static_cast<double>(axis.stride) /
                   static_cast<double>(axis.upsampling) -
               (static_cast<double>(from) + 0.5);
      };
      const auto angle = [this](Index number, Index count) {
        return (rotation + static_cast<double>(number % count)) * span / static_cast<double>(count);
      };
      const double own = angle(patch, pre_count);
      const double theta = post_count == 1 && pre_count > 1 ? own : angle(post.f, post_count);
      if (std::abs(own - theta) > widest_turn) return 0.0;
      return weigh({pre.f, post.f, distance(g.y, pre.y, post.y), distance(g.x, pre.x, post.x), own, theta}, arbor);
    };
  }
};

struct Bell {
  double sigma, aspect, outer, inner, shift;
  bool has_two_flanks;

  Bell(const Settings& keys, double least_radius)
      : sigma(keys.number("sigma", 0.8)),
        aspect(keys.number("aspect", 1)),
        outer(keys.number("rMax", 1.4)),
        inner(least_radius),
        shift(keys.number("flankShift", 0)),
        has_two_flanks(keys.whole("numFlanks", 1, 0) > 1) {
    if (sigma == 0) keys.fail("sigma", "found 0, expected a width");
  }

  double operator()(const Offset& offset) const {
    const auto flank = [&](double side) {
      const double square = offset.along * offset.along + std::pow(aspect * (offset.across - side), 2);
      // A cell that lies just on a radius should not fall out by the rounding of a sine.
      const bool is_inside = square >= inner * inner * (1 - 1e-9) && square <= outer * outer * (1 + 1e-9);
      return is_inside ? std::exp(-square / (2 * sigma * sigma)) : 0;
    };
    return flank(shift) + (has_two_flanks ? flank(-shift) : 0);
  }
};

}  // namespace

Formula gaussian_weights(const Link& link) {
  const Settings& keys = link.keys;
  const Orientations all(link);
  const double bowtie = keys.flag("bowtieFlag", false) ? keys.number("bowtieAngle", 2 * pi) : HUGE_VAL;
  return all.formula([=, bell = Bell(keys, keys.number("rMin", 0)), strength = keys.number("strength", 1),
                      onto_itself = link.pre == link.post](const Synapse& s, Index /*arbor*/) {
    const Offset offset = s.seen_at(s.post_angle);
    const double bearing = std::abs(std::atan2(offset.along, offset.across));
    const bool is_cut = s.to / all.post_count != s.from / all.pre_count ||
                        (onto_itself && s.to == s.from && s.is_on_the_spot()) ||
                        (bowtie < bearing && bearing < pi - bowtie);
    return is_cut ? 0 : strength * bell(offset);
  });
}

// They are largest where both neurons' orientations are tangents of one circle.
Formula cocircular_weights(const Link& link) {
  const Settings& keys = link.keys;
  const Orientations all(link);
  if (all.g.inputs / all.pre_count != 1)
    keys.fail("numOrientationsPre", "several curvatures are not supported, since PetaVision leaves them undefined");
  return all.formula([all, bell = Bell(keys, 0), width = keys.positive("sigmaCocirc", pi / 2),
                      has_self = keys.flag("cocircSelf", false)](const Synapse& s, Index /*arbor*/) {
    const Offset offset = s.seen_at(s.pre_angle);
    double tangent = s.pre_angle;
    if (s.is_on_the_spot()) {
      if (s.from == s.to && !has_self) return 0.0;
    } else {
      if (all.pre_count == 1 || all.post_count == 1) return bell(offset);
      const double across = offset.across + (bell.has_two_flanks ? bell.shift : -bell.shift);
      tangent = std::fmod(tangent + 2 * std::atan2(across, offset.along) + 2 * pi, pi);
    }
    const double turn = std::abs(tangent - s.post_angle);
    return bell(offset) * std::exp(-std::pow(std::min(turn, pi - turn) / width, 2) / 2);
  });
}

// The arbors stand for evenly spaced directions, and the two nearest share each weight.
Formula weights_over_arbors(const Link& link) {
  return Orientations(link).formula(
      [weight = link.keys.number("weightInit", 1), arbors = link.arbors](const Synapse& s, Index arbor) {
        const auto count = static_cast<double>(arbors);
        if (s.is_on_the_spot()) return weight / count;
        const Offset offset = s.seen_at(s.post_angle);
        const double place = std::fmod(std::atan2(offset.across, offset.along) / (2 * pi) + 1, 1) * count;
        const auto below = static_cast<Index>(place);
        const double share = place - static_cast<double>(below);
        return weight * (arbor == below ? 1 - share : (arbor == (below + 1) % arbors ? share : 0));
      });
}

}  // namespace gsyn::pv
