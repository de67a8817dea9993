// Kernels as tiles, and how they change.

#include <fmt/core.h>

#include "results/report/figures.hpp"
#include "results/report/html.hpp"
#include "results/report/plots.hpp"
#include "results/report/tiles.hpp"

namespace gsyn::report {
namespace {

constexpr Index longest_kernel_side = 32;

// One set of weights, as a row of kernels. Without an image, each is a row of a matrix.
struct Kernels {
  Index count = 1;
  Index length = 1;
  std::optional<ImageLayout> image{};
  bool is_list = false;  ///< of synapses, whose order means nothing

  Index tiles_each() const { return image->is_colour() ? 1 : image->channels; }
};

const RunConnection& owner_of(const Run& run, const RunConnection& connection) {
  const RunConnection* owner = &connection;
  for (std::size_t i = 0; i < run.connections.size() && !owner->text("of").empty(); ++i)
    owner = &run.connection(owner->text("of"));
  return *owner;
}

// The file's first axis is left out where it counts snapshots.
Kernels kernels_of(const Run& run, const RunConnection& connection, const Values& values, bool has_frames,
                   bool is_pvp) {
  const RunConnection& owner = owner_of(run, connection);
  const std::vector<Index>& pre = run.layers[owner.pre].shape;
  if (owner.type == "sparse") {
    if (values.shape().size() != (has_frames ? 2 : 1)) values.reject("the weights of a sparse connection");
    return {1, values.shape().back(), {}, true};
  }
  const bool has_patches = is_pvp || owner.type == "patch";
  const std::size_t axes = has_patches ? 3 : (owner.type == "dense" ? 1 : pre.size());
  if (values.shape().size() < axes + (has_frames ? 2 : 1)) values.reject("the weights of a " + owner.type);
  const std::span<const Index> shape = std::span(values.shape()).subspan(has_frames ? 1 : 0);
  if (std::ranges::count(shape, 0) > 0) values.reject("no empty axis");
  const std::span<const Index> kernel = shape.last(axes);
  Kernels kernels{checked_count(shape.first(shape.size() - axes)), checked_count(kernel)};
  ImageLayout image;
  if (has_patches) {
    image = {kernel[0], kernel[1], kernel[2], false};
  } else if (owner.type == "dense") {
    if (kernels.length != run.layers[owner.pre].neurons)
      values.reject(fmt::format("rows of {}", run.layers[owner.pre].neurons));
    if (pre.size() > 2)
      image = {kernels.length / pre.back() / pre[pre.size() - 2], pre[pre.size() - 2], pre.back(), true};
  } else if (axes == 2) {
    image = {kernel[0], kernel[1], 1, true};
  } else if (axes > 2) {
    image = {kernels.length / kernel.front() / kernel.back(), kernel.back(), kernel.front(), true};
  }
  if (image.height * image.width > 1) kernels.image = image;
  return kernels;
}

// Each kernel has its own scale, with 0 in the middle.
void add_kernel(std::vector<Tile>& tiles, Values& values, Index first, const ImageLayout& image, Index count) {
  Summary all;
  for (Index channel = 0; channel < count; ++channel)
    all.add(tiles.emplace_back(read_tile(values, first, image, channel, longest_kernel_side)).summary());
  const double size = std::max(-all.least, all.most);
  for (Tile& tile : std::span(tiles).last(count)) tile.colours = {Palette::two_way, -size, size};
}

std::string scale_text(const ImageLayout& image) {
  return image.is_colour() ? "Each is a colour image on its own scale, with grey for 0. "
                           : "Each has its own scale: red is positive, white 0 and blue negative. ";
}

void add_matrix(Figure& figure, Values& values, Index first, const Kernels& kernels) {
  Tile matrix{std::min(kernels.count, most_rows), std::min(kernels.length, most_bins), {}};
  for (Index y = 0; y < matrix.height; ++y) {
    for (Index x = 0; x < matrix.width; ++x) {
      const Index row = (2 * y + 1) * kernels.count / (2 * matrix.height);
      matrix.values.push_back(
          values.at(first + row * kernels.length + (2 * x + 1) * kernels.length / (2 * matrix.width)));
    }
  }
  const Summary all = matrix.summary();
  const Colours colours = all.count > 0 ? Colours::for_range(all.least, all.most) : Colours{};
  Picture picture(matrix.height, matrix.width);
  std::ranges::transform(matrix.values, picture.pixels.begin(), [&](float value) { return colours.of(value); });
  figure.html = draw(picture, "column", kernels.length, "row", kernels.count) + colour_key(colours, "weight");
  figure.caption +=
      fmt::format("A matrix of {} by {}{}.", count_text(kernels.count), count_text(kernels.length),
                  std::ssize(matrix.values) < kernels.count * kernels.length ? ", at evenly spaced entries" : "");
}

void add_histogram(Figure& figure, Values& values, Index first, Index count) {
  constexpr Index bins = 50;
  constexpr Index most_counted = Index{1} << 24;
  const Index skip = std::max<Index>(ceil_div(count, most_counted), 1);
  Summary all;
  for (Index i = 0; i < count; i += skip) all.add(values.at(first + i));
  figure.caption +=
      count_text(count, "synapse") + (skip > 1 ? fmt::format(", of which one in {} was read.", skip) : ".");
  if (all.count == 0) return;
  const double width = all.most > all.least ? (all.most - all.least) / bins : std::max(std::abs(all.most), 1.0) / bins;
  std::array<double, bins> shares{};
  for (Index i = 0; i < count; i += skip) {
    if (const double weight = values.at(first + i); std::isfinite(weight))
      shares.at(std::min(static_cast<Index>((weight - all.least) / width), bins - 1)) +=
          100 / static_cast<double>(all.count);
  }
  Series series(Bins::over(bins));
  for (Index bin = 0; bin < bins; ++bin) series.add(bin, shares.at(bin));
  const Timeline weights{"weight", "weight", all.least + width / 2, width};
  figure.html = draw(LinePlot{{series.curve("synapses", weights)}, weights.label, "% of the synapses", true});
}

void add_weights(Figure& figure, Values& values, Index first, const Kernels& kernels) {
  constexpr Index most_tiles = 192;
  constexpr Index most_columns = 16;
  if (kernels.is_list) return add_histogram(figure, values, first, kernels.length);
  if (!kernels.image) return add_matrix(figure, values, first, kernels);
  const Index each = std::min(kernels.tiles_each(), most_columns);
  const Index shown = std::min(kernels.count, most_tiles / most_columns * (most_columns / each));
  std::vector<Tile> tiles;
  for (Index i = 0; i < shown; ++i) add_kernel(tiles, values, first + i * kernels.length, *kernels.image, each);
  const auto across = static_cast<Index>(std::ceil(std::sqrt(2 * static_cast<double>(tiles.size()))));
  const Index columns = std::min(round_up(across, each), most_columns / each * each);
  figure.html = draw(tiles, std::min(columns, std::ssize(tiles)), figure.title);
  figure.caption +=
      (shown < kernels.count ? fmt::format("The first {} of ", shown) : "") +
      fmt::format("{} of {} × {}. ", count_text(kernels.count, "kernel"), kernels.image->height, kernels.image->width);
  if (kernels.tiles_each() > 1)
    figure.caption +=
        fmt::format("A kernel is {} tiles in a row, for {} features. ", each,
                    each < kernels.tiles_each() ? fmt::format("the first of its {}", kernels.tiles_each()) : "its");
  figure.caption += scale_text(*kernels.image);
}

// Returns the root mean square of the weights, and that of their change since the snapshot before.
std::array<Series, 2> measure_changes(Values& values, Values& earlier, Index frames, Index length, Index skip) {
  std::array series{Series(Bins::over(frames)), Series(Bins::over(frames))};
  for (Index frame = (frames - 1) % skip; frame < frames; frame += skip) {
    double squares = 0;
    double changes = 0;
    for (Index at = frame * length; at < (frame + 1) * length; ++at) {
      const double weight = values.at(at);
      const double change = frame >= skip ? weight - earlier.at(at - skip * length) : 0;
      squares += weight * weight;
      changes += change * change;
    }
    series[0].add(frame, std::sqrt(squares / static_cast<double>(length)));
    if (frame >= skip) series[1].add(frame, std::sqrt(changes / static_cast<double>(length)));
  }
  return series;
}

void add_history(Figure& figure, Values& values, Index frames, const Kernels& kernels) {
  const Index rows = std::min<Index>(frames, 5);
  const Index columns = std::min<Index>(kernels.count, 9);
  std::vector<Tile> tiles;
  for (Index row = 0; row < rows; ++row) {
    const Index frame = row * (frames - 1) / (rows - 1);
    for (Index i = 0; i < columns; ++i)
      add_kernel(tiles, values, (frame * kernels.count + i) * kernels.length, *kernels.image, 1);
  }
  figure.html = draw(tiles, columns, figure.title);
  figure.caption = fmt::format("The first {}{} in {} of the {}, from the first at the top to the last. {}",
                               count_text(columns, "kernel"), kernels.tiles_each() > 1 ? ", for one feature," : "",
                               rows, count_text(frames, "snapshot"), scale_text(*kernels.image));
}

}  // namespace

void draw_learned_weights(const Desk& desk, const RunConnection& connection, const std::string& file) {
  Values values = Values::of_npy(desk.run.file(file));
  Figure figure{Topic::weights, "Learned weights of " + connection.declared_name, file, "", ""};
  add_weights(figure, values, 0, kernels_of(desk.run, connection, values, false, false));
  desk.page.add(std::move(figure));
}

void draw_weight_snapshots(const Desk& desk, const RunProbe& probe, const std::string& file) {
  constexpr Index most_compared = Index{1} << 27;
  const bool is_pvp = probe.type == "pvp";
  const auto open = is_pvp ? Values::of_pvp : Values::of_npy;
  const RunConnection& connection = desk.run.connection(probe.text("connection"));
  Values values = open(desk.run.file(file));
  if (values.size() == 0) return desk.page.leave_out(file, nothing_recorded);
  const Kernels kernels = kernels_of(desk.run, connection, values, true, is_pvp);
  const Index frames = values.shape().front();
  const Index length = kernels.count * kernels.length;
  const std::string what = (probe.flag("last_change") ? "Last change of " : "Weights of ") + connection.declared_name;

  // The learned weights have a figure of their own.
  const bool is_saved = connection.learns() && desk.run.steps && !is_pvp;
  if (!is_saved || frames == 1) {
    Figure last{Topic::weights, what, file, "", "The last snapshot. "};
    add_weights(last, values, (frames - 1) * length, kernels);
    desk.page.add(std::move(last));
  }
  if (frames == 1) return;
  if (kernels.image) {
    Figure history{Topic::weights, what + " over time", file, "", ""};
    add_history(history, values, frames, kernels);
    desk.page.add(std::move(history));
  }
  Values earlier = open(desk.run.file(file));
  const Index skip = std::min(ceil_div(values.size(), most_compared), frames - 1);
  const auto [sizes, changes] = measure_changes(values, earlier, frames, length, skip);
  if (changes.whole().most == 0 && !probe.flag("last_change")) desk.findings.see_unchanged_weights(connection);
  desk.findings.see_values(probe, sizes.whole());
  const std::optional<Index> period = is_pvp ? std::nullopt : period_of(probe);
  const Timeline timeline = period ? Timeline::of_steps(desk.run.dt, *period) : Timeline{"snapshot", "snapshot", 0, 1};
  desk.page.add(Figure{
      Topic::weights, what + ": size and change", file,
      draw(LinePlot{{sizes.curve("weights", timeline), changes.curve("change", timeline)},
                    timeline.label,
                    "root mean square",
                    true}),
      skip > 1 ? fmt::format("The file is large, so one snapshot in {} was read, and the change is between those.",
                             count_text(skip))
               : "The change is since the snapshot before."});
}

}  // namespace gsyn::report
