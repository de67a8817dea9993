#include "results/report/recording.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "results/report/figures.hpp"
#include "results/report/html.hpp"

namespace gsyn::report {

Recording::Recording(const Run& run, const RunProbe& probe, const std::string& file)
    : layer(run.layer(probe.text("layer"))),
      region(region_of(probe, layer)),
      values(probe.type == "pvp" ? Values::of_pvp(run.file(file)) : Values::of_npy(run.file(file))),
      features_first(probe.text("features") == "first") {
  const std::vector<Index>& shape = values.shape();
  if (probe.type == "pvp") {
    if (checked_count(std::span(shape).subspan(1)) != region.neurons)
      values.reject("frames of " + format_list(region.shape));
    batch = run.batch;
    frames = shape[0] / batch;
    const double first = frames > 0 ? values.time_of(0) : 0;
    const double span = frames > 1 ? values.time_of((frames - 1) * batch) - first : run.dt;
    if (!std::isfinite(span) || !std::isfinite(first) || span <= 0) throw InputError("its times do not rise");
    timeline = {"time", "frame", first, span / static_cast<double>(std::max<Index>(frames - 1, 1))};
    return;
  }
  const bool is_sequence = probe.flag("sequence");
  const std::optional<Index> period = period_of(probe);
  by_sample = is_sequence || !period;
  std::vector<Index> row = region.shape;
  if (features_first) std::ranges::rotate(row, row.end() - 1);
  if (const Entry* reshaped = probe.keys.entry("shape")) {
    row.clear();
    for (const Value& extent : reshaped->value.items) row.push_back(std::max<Index>(extent.integer().value_or(1), 1));
    if (checked_count(row) != region.neurons)
      throw InputError(reshaped->location, fmt::format("shape: expected extents for {} values", region.neurons));
  }
  const std::size_t leading = by_sample && !is_sequence ? 1 : 2;
  if (shape.size() != leading + row.size() || !std::equal(row.begin(), row.end(), shape.begin() + leading) ||
      (!by_sample && shape[1] != run.batch)) {
    const std::string axes =
        by_sample ? (is_sequence ? "samples, frames" : "samples") : fmt::format("frames, {}", run.batch);
    values.reject(fmt::format("[{}, {}", axes, format_list(row).substr(1)));
  }
  batch = by_sample ? 1 : run.batch;
  frames = values.size() / region.neurons / batch;
  sample_frames = is_sequence ? std::max<Index>(shape[1], 1) : 1;
  is_padded = is_sequence &&
              (!run.steps || (period && (*run.steps % *period != 0 || *run.steps / *period % sample_frames != 0)));
  timeline = by_sample ? Timeline::of_samples() : Timeline::of_steps(run.dt, *period);
  if (is_sequence) timeline = {"frame, with the samples end to end", "frame", 0, 1};
}

Index Recording::offset(Index neuron) const {
  const Index features = region.shape.back();
  return features_first ? neuron % features * (region.neurons / features) + neuron / features : neuron;
}

std::optional<ImageLayout> Recording::image_layout() const {
  constexpr Index shortest_side = 4;
  if (region.shape.size() < 3) return std::nullopt;
  const Index features = region.shape.back();
  const Index width = region.shape[region.shape.size() - 2];
  const ImageLayout layout{region.neurons / features / width, width, features, features_first};
  return std::min(layout.height, layout.width) >= shortest_side ? std::optional(layout) : std::nullopt;
}

std::pair<std::vector<Index>, std::string> Recording::last_images(Index most) const {
  std::vector<Index> starts;
  const Index all = batch > 1 ? batch : frames / sample_frames;
  const Index count = std::min(most, all);
  starts.reserve(count);
  for (Index i = 0; i < count; ++i)
    starts.push_back(batch > 1 ? start(frames - 1, i) : start((all - count + i + 1) * sample_frames - 1));
  const std::string when = timeline.label + " " + number_text(timeline.at(static_cast<double>(frames - 1)));
  if (batch > 1) return {starts, fmt::format("The first {} at {}. ", count_text(count, "batch element"), when)};
  if (by_sample) return {starts, fmt::format("The last {}, at the end of each. ", count_text(count, "sample"))};
  return {starts, fmt::format("The last {}, up to {}. ", count_text(count, timeline.noun), when)};
}

}  // namespace gsyn::report
