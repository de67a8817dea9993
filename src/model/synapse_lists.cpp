#include "model/synapse_lists.hpp"

#include <fmt/core.h>

#include <numbers>

#include "core/error.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"

namespace gsyn {
namespace {

constexpr double farthest_sigmas = 5;

void require_room(double synapses) {
  constexpr double bytes_each = sizeof(SynapseList::Entry) + sizeof(SynapseTable::Link) + 2 * sizeof(float);
  if (synapses > most_synapses)
    throw InputError(fmt::format("it gives {:.3g} synapses, expected fewer than 2^31", synapses));
  if (const auto available = static_cast<double>(available_host_bytes()); synapses * bytes_each > available) {
    throw InputError(fmt::format("its {:.3g} synapses need {} of main memory, and {} are free", synapses,
                                 format_size(synapses * bytes_each), format_size(available)));
  }
}

// The pre cells along one axis that are near a post cell. On a ring they may lie beyond the ends.
struct Neighbourhood {
  Range cells;
  double centre;
  double sigma;

  Neighbourhood(const SynapseRule& rule, Index cell, Index pre, Index post)
      : centre((static_cast<double>(cell) + 0.5) * static_cast<double>(pre) / static_cast<double>(post) - 0.5),
        sigma(rule.sigma) {
    const double reach = std::min(farthest_sigmas * sigma, static_cast<double>(pre));
    const Index first = rule.wraps ? static_cast<Index>(std::ceil(centre - static_cast<double>(pre) / 2)) : 0;
    cells = {std::max(first, static_cast<Index>(std::ceil(centre - reach))),
             std::min(first + pre, static_cast<Index>(std::floor(centre + reach)) + 1)};
  }

  double falloff(Index cell) const {
    const double sigmas = (static_cast<double>(cell) - centre) / sigma;
    return std::exp(-sigmas * sigmas / 2);
  }
};

// Walks over the candidates of one post neuron in leaps, so that its time follows the synapses and not the candidates.
class Leaper {
 public:
  Leaper(const RandomStream& random, Index neuron) : random_(random), neuron_(neuron) { draw(); }

  /// Calls take(candidate, uniform number) for each of `count` candidates with the given chance.
  template <class Take>
  void over(Index count, double chance, const Take& take) {
    const double hazard = -std::log1p(-chance);
    for (Index next = 0; next < count && hazard > 0; ++next) {
      const double leap = budget_ / hazard;
      if (leap >= static_cast<double>(count - next)) {
        budget_ = std::max(budget_ - hazard * static_cast<double>(count - next), 0.0);
        return;
      }
      next += static_cast<Index>(leap);
      take(next, spare_);
      draw();
    }
  }

 private:
  void draw() {
    const std::array<double, 2> uniform = random_.uniform_pair(draws_++, neuron_);
    budget_ = -std::log(uniform[0]);
    spare_ = uniform[1];
  }

  const RandomStream& random_;
  Index neuron_;
  Index draws_ = 0;
  double budget_ = 0;
  double spare_ = 0;
};

// Candidates come at the best chance of their row, and are then thinned along it.
template <class Add>
void draw_near(const SynapseRule& rule, const Shape& pre, const Shape& post, Index neuron, Leaper& leaper,
               const Add& add) {
  const Spatial cell = unravel(neuron, post.batched(1)).space();
  const auto near = [&](int axis) { return Neighbourhood(rule, cell[axis], pre.space[axis], post.space[axis]); };
  const Neighbourhood planes = near(0);
  const Neighbourhood rows = near(1);
  const Neighbourhood columns = near(2);
  for (Index z = planes.cells.begin; z < planes.cells.end; ++z) {
    for (Index y = rows.cells.begin; y < rows.cells.end; ++y) {
      const Index row = (floor_mod(z, pre.space[0]) * pre.space[1] + floor_mod(y, pre.space[1])) * pre.space[2];
      leaper.over(columns.cells.size() * pre.features, rule.probability * planes.falloff(z) * rows.falloff(y),
                  [&](Index candidate, double uniform) {
                    const Index x = columns.cells.begin + candidate / pre.features;
                    if (uniform < columns.falloff(x))
                      add((row + floor_mod(x, pre.space[2])) * pre.features + candidate % pre.features);
                  });
    }
  }
}

double expected_synapses(const SynapseRule& rule, const Shape& pre, const Shape& post) {
  double count = rule.probability * static_cast<double>(pre.features) * static_cast<double>(post.neurons());
  const double width = rule.sigma > 0 ? std::max(rule.sigma * std::sqrt(2 * std::numbers::pi), 1.0) : HUGE_VAL;
  for (const Index length : pre.space) count *= std::min(static_cast<double>(length), width);
  return count;
}

}  // namespace

ListedSynapses read_synapses(const std::filesystem::path& path, const Shape& pre, const Shape& post) {
  NpyReader reader(path);
  const std::vector<Index>& shape = reader.shape();
  if (shape.size() != 2 || shape[1] < 2 || shape[1] > 4) {
    throw InputError(
        fmt::format("{} has shape {}, expected a row for each synapse and 2 to 4 columns: pre, post, weight, delay",
                    quote(path.string()), format_list(shape)));
  }
  require_room(static_cast<double>(shape[0]));
  const Index columns = shape[1];
  ListedSynapses listed{std::vector<SynapseList::Entry>(shape[0]), {}, columns == 4};
  if (columns > 2) listed.weights.emplace(shape[0]);
  reader.for_each_value<double>([&](Index index, double value) {
    const Index row = index / columns;
    const auto refuse = [&](const char* what, const std::string& expected) {
      throw InputError(
          fmt::format("{} has the {} {} in row {}, expected {}", quote(path.string()), what, value, row, expected));
    };
    const auto whole = [&](const char* what, Index most) {
      if (!(value >= 0 && value <= static_cast<double>(most) && value == std::floor(value)))
        refuse(what, fmt::format("a whole number from 0 to {}", most));
      return static_cast<std::int32_t>(value);
    };
    if (index % columns == 0) listed.entries[row].pre = whole("pre neuron", pre.neurons() - 1);
    if (index % columns == 1) listed.entries[row].post = whole("post neuron", post.neurons() - 1);
    if (index % columns == 3) listed.entries[row].delay = whole("delay", longest_synapse_delay);
    if (index % columns != 2) return;
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) refuse("weight", "a finite float32 number");
    (*listed.weights)[row] = static_cast<float>(value);
  });
  return listed;
}

std::vector<SynapseList::Entry> draw_synapses(const SynapseRule& rule, const Shape& pre, const Shape& post,
                                              const RandomStream& random) {
  const double expected = expected_synapses(rule, pre, post);
  require_room(expected);
  std::vector<SynapseList::Entry> entries;
  entries.reserve(static_cast<std::size_t>(expected + 6 * std::sqrt(expected)));
  for (Index neuron = 0; neuron < post.neurons(); ++neuron) {
    const auto add = [&](Index source) {
      if (!rule.skips_self || source != neuron)
        entries.push_back({static_cast<std::int32_t>(source), static_cast<std::int32_t>(neuron), 0});
    };
    Leaper leaper(random, neuron);
    if (rule.sigma > 0) {
      draw_near(rule, pre, post, neuron, leaper, add);
    } else {
      leaper.over(pre.neurons(), rule.probability, [&](Index source, double /*uniform*/) { add(source); });
    }
  }
  if (std::ssize(entries) > most_synapses) require_room(static_cast<double>(entries.size()));
  return entries;
}

}  // namespace gsyn
