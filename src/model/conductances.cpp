#include "model/conductances.hpp"

#include <fmt/core.h>

#include <map>

#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// The tail of a distribution may cross 0 without turning any input round.
constexpr double harmless_share = 0.01;

struct Signs {
  double least = 0;
  double most = 0;
  double negative = 0;  // the sizes, summed over a row
  double positive = 0;

  bool is_harmless() const { return negative <= harmless_share * positive; }
  void add(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
    (value < 0 ? negative : positive) += std::abs(value);
  }
};

Signs signs_of(const std::optional<Weights>& weights, double scale, bool is_listed) {
  Signs signs;
  if (!weights) {
    signs.add(scale);
    return signs;
  }
  // Drawing a long list only for this would take seconds.
  if (is_listed && weights->drawn && scale >= 0 && weights->drawn->lowest() >= 0) return signs;
  WeightStream stream(*weights);
  const Index count = weights->shape.rows() * weights->shape.row_length();
  std::vector<float> values(std::min<Index>(count, 1 << 16));
  for (Index first = 0; first < count; first += std::ssize(values)) {
    const float* end = stream.read(first, std::min(count - first, std::ssize(values)), values.data());
    for (const float* value = values.data(); value != end; ++value) signs.add(scale * *value);
  }
  for (double* sum : {&signs.negative, &signs.positive})
    *sum /= static_cast<double>(std::max<Index>(weights->shape.rows(), 1));
  return signs;
}

struct Member {
  Part part;
  std::optional<Weights> weights;
  double scale;
  bool is_listed;
};

// The group has one pre layer, channel and delay.
void check_group(const std::vector<Member>& group, const std::string& channel) {
  std::vector<Signs> signs;
  Signs cover;
  for (const Member& member : group) {
    const Signs& own = signs.emplace_back(signs_of(member.weights, member.scale, member.is_listed));
    if (member.is_listed || !own.is_harmless()) continue;
    cover.most += own.most;
    cover.positive += own.positive;
  }
  for (std::size_t i = 0; i < group.size(); ++i) {
    const bool is_covered = cover.most >= -signs[i].least * (1 - harmless_share) &&
                            cover.positive >= signs[i].negative * (1 - harmless_share);
    if (signs[i].is_harmless() || is_covered) continue;
    throw InputError(
        group[i].part.location,
        fmt::format("connection {}: it has weights down to {:g}, and {} is a conductance, which a negative "
                    "weight turns round. Make the weights positive, or give a distribution min: 0; the "
                    "channel says which way they pull",
                    quote(group[i].part.name), signs[i].least, channel));
  }
}

}  // namespace

void check_conductances(Model& model) {
  std::map<std::tuple<std::size_t, std::size_t, std::size_t, Index>, std::vector<Member>> groups;
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    if (c.silent || std::ranges::count(model.layers[c.post].dynamics.conductances, c.channel) == 0) continue;
    groups[{c.post, c.channel, c.pre, c.delay}].push_back({{c.declared_name(), c.type, c.location},
                                                           model.connections[model.owner_of(i)].lowered.weights,
                                                           c.lowered.scale,
                                                           traits_of(c.lowered.op).listed_synapses.has_value()});
  }
  for (const auto& [ends, group] : groups) {
    const Layer& post = model.layers[std::get<0>(ends)];
    model.scope.data_checks.emplace_back(std::bind_front(
        check_group, group,
        fmt::format("the channel {} of {}", post.dynamics.channels[std::get<1>(ends)], quote(post.name))));
  }
}

}  // namespace gsyn
