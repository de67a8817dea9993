#include "model/choose_split.hpp"

#include <fmt/core.h>

#include <sstream>

#include "core/text.hpp"
#include "model/flat_layers.hpp"

namespace gsyn {
namespace {

constexpr Index most_ranks = Index{1} << 20;

RankGrid most_parts(const Model& model) {
  RankGrid most{model.simulation.batch, 1, 1, 1};
  for (const Layer& layer : model.layers) {
    for (int axis = 0; axis < spatial_axes; ++axis) most[1 + axis] = std::max(most[1 + axis], layer.shape.space[axis]);
  }
  const std::vector<bool> lines = can_become_lines(model);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i]) most.back() = std::max(most.back(), model.layers[i].shape.neurons());
  }
  return most;
}

// The fewest tiles, and then the least surface between them.
std::optional<Split> best_split(const RankGrid& most, Index ranks) {
  std::vector<Index> divisors;
  for (Index parts = 1; parts <= ranks; ++parts) {
    if (ranks % parts == 0) divisors.push_back(parts);
  }
  const auto cost = [&most](const Split& split) {
    double surface = 0;
    for (int axis = 1; axis < split_axes; ++axis)
      surface += static_cast<double>(split.parts[axis] - 1) / static_cast<double>(most[axis]);
    return std::pair(split.tiles(), surface);
  };
  std::optional<Split> best;
  for (const Index z : divisors) {
    for (const Index x : divisors) {
      for (const Index y : divisors) {
        if (ranks % (z * y * x) != 0) continue;
        const Split split{{ranks / (z * y * x), z, y, x}};
        if (std::ranges::equal(split.parts, most, std::less_equal()) && (!best || cost(split) < cost(*best)))
          best = split;
      }
    }
  }
  return best;
}

std::string split_advice(const RankGrid& most, Index ranks) {
  if (const auto split = best_split(most, ranks))
    return fmt::format("--split {} works on {} ranks", split->text(), ranks);
  Split fewer;
  for (int axis = 0; axis < split_axes; ++axis) fewer.parts[axis] = std::min(most[axis], ranks / fewer.ranks());
  return fmt::format("no split works on {} ranks, and --split {} works on {}", ranks, fewer.text(), fewer.ranks());
}

}  // namespace

Split parse_split(const std::optional<std::string>& text, Index ranks) {
  const std::vector<std::string> names(split_axis_names.begin(), split_axis_names.end());
  const SourceLocation location = SourceLocation::named("--split");
  Split split;
  SplitAxes given;
  std::string spaced = text.value_or("");
  std::erase(spaced, ' ');
  std::istringstream items(spaced);
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t equals = item.find('=');
    const std::string name = item.substr(0, equals);
    const auto axis = std::ranges::find(names, name) - names.begin();
    if (equals == std::string::npos)
      throw InputError(location, fmt::format("found {}, expected AXIS=PARTS, as in batch=2,y=2", quote(item)));
    if (axis == split_axes)
      throw InputError(location, fmt::format("found {}; {}", quote(name), expected_one_of(name, names)));
    if (given[axis]) throw InputError(location, name + " is given twice");
    const Index parts = Value::scalar(item.substr(equals + 1)).integer().value_or(0);
    if (parts < 1 || parts > most_ranks / split.ranks())
      throw InputError(location,
                       fmt::format("found {}, expected 1 part or more, and at most {} ranks", quote(item), most_ranks));
    given[axis] = true;
    split.parts[axis] = parts;
  }
  if (text && given.none()) throw InputError(location, "expected AXIS=PARTS, as in batch=2,y=2");
  if (!given[0]) split.parts[0] = std::max<Index>(ranks / split.tiles(), 1);
  return split;
}

void check_split(const Split& split, const Model& model, Index ranks) {
  const RankGrid most = most_parts(model);
  const auto refuse = [&](const std::string& reason) {
    throw InputError(fmt::format("the split {} {}; {}", split.text(), reason, split_advice(most, ranks)));
  };
  if (split.ranks() != ranks && ranks == 1)
    throw InputError(
        fmt::format("the split {0} needs {1} ranks, so start gsyn with mpirun -np {1}", split.text(), split.ranks()));
  if (split.ranks() != ranks) refuse(fmt::format("needs {} ranks, and there are {}", split.ranks(), ranks));
  if (split.parts[0] > most[0]) refuse(fmt::format("has more parts than the batch of {}", most[0]));
  for (int axis = 1; axis < split_axes; ++axis) {
    if (split.parts[axis] > most[axis])
      refuse(fmt::format("has more parts along {} than any layer has cells, which is {}", split_axis_names[axis],
                         most[axis]));
  }
}

}  // namespace gsyn
