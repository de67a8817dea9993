#include <fmt/core.h>

#include "types/inputs/folder_keys.hpp"
#include "types/inputs/inputs.hpp"
#include "types/inputs/recordings.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {
namespace {

std::array<Index, 2> read_sensor(const Params& params, const Shape& shape, const Binning& binning) {
  const Value& given = params.value("sensor");
  const std::size_t axes = shape.rank == 2 ? 2 : 1;
  if (given.items.size() != axes)
    params.fail("sensor", fmt::format("expected {} for a layer of shape {}",
                                      axes == 2 ? "[height, width]" : "[channels]", shape.text()));
  constexpr Index longest = std::numeric_limits<std::int32_t>::max();
  return {axes == 2 ? params.integer_in("sensor", given.items[0], binning.height, longest) : 1,
          params.integer_in("sensor", given.items.back(), binning.width, longest)};
}

void read_split(const Params& params, Binning& binning) {
  if (params.has("bin_width")) params.fail("split_by", "each recording then has its own bin width; remove bin_width");
  if (!binning.frames) params.fail("frames", "this key is missing; split_by needs the number of frames");
  binning.split = params.text("split_by") == "time" ? Binning::Split::by_time : Binning::Split::by_number;
  if (binning.split == Binning::Split::by_number && binning.origin)
    params.fail("origin", "split_by: number does not look at times; remove this key");
}

Binning read_binning(Params& params, const Shape& shape) {
  Binning binning = binning_for(params, shape);
  binning.trims = params.boolean("trim");
  binning.binary = params.boolean("binary");
  if (params.text("origin") != "first") {
    using Limits = std::numeric_limits<Index>;
    binning.origin = params.integer_in("origin", params.value("origin"), Limits::min(), Limits::max());
    params.resolve("origin", Value::scalar(std::to_string(*binning.origin)));
  }
  if (params.has("frames")) binning.frames = params.integer("frames");
  if (params.has("bin_width")) binning.bin_width = params.integer("bin_width");
  if (params.has("split_by")) read_split(params, binning);
  if (params.has("sensor")) binning.sensor = read_sensor(params, shape, binning);
  if (binning.trims && !binning.frames && !binning.origin)
    params.fail("trim", "there is nothing to trim without the key 'frames', or a time as origin");
  return binning;
}

ArrayLayout read_layout(const Params& params, const Binning& binning) {
  ArrayLayout layout{.needs_y = binning.sensor_extents()[0] > 1, .needs_p = binning.polarities > 1};
  if (params.has("time_unit")) {
    const std::string& unit = params.text("time_unit");
    layout.microseconds = unit == "s" ? 1'000'000 : unit == "ms" ? 1000 : 1;
  }
  if (!params.has("columns")) return layout;
  const std::string& columns = layout.columns = params.text("columns");
  const auto count = [&columns](char letter) { return std::ranges::count(columns, letter); };
  if (columns.find_first_not_of("xytp_") != std::string::npos || count('x') != 1 || count('t') != 1 || count('y') > 1 ||
      count('p') > 1)
    params.reject("columns", params.value("columns"));
  return layout;
}

Dynamics build_events(Params& params, const Layer& layer, const Model& model) {
  const Binning binning = read_binning(params, layer.shape);
  const bool are_frames = !params.has("bin_width") && !params.has("split_by");
  if (are_frames && (binning.origin || params.has("time_unit") || params.has("columns"))) {
    params.fail("bin_width",
                "this key is missing; origin, time_unit and columns are for events, which need it or split_by");
  }
  return show_recordings(params, {binning, read_layout(params, binning), are_frames}, model);
}

}  // namespace

void add_events_layer(Registry& registry) {
  const Keys own{
      Key::text("source",
                "The recordings: a folder, which is searched with its subfolders, or one file. The formats are NumPy's "
                ".npy and .npz, N-MNIST's .bin, AEDAT 2, 3.1 and 4, Prophesee's .dat and .raw, and the .h5 or .h5.gz "
                "file of SHD or SSC. A folder for each class supplies the labels.",
                "a folder or a file"),
      Key::integer("bin_width",
                   "The time whose events are counted into one frame. It is in microseconds, except for NumPy files "
                   "without time_unit, which keep their own unit.",
                   1, std::numeric_limits<Index>::max())
          .optional("split_by sets the bins, or the files hold frames already"),
      Key::integer("frames",
                   "The number of frames in each sample. With bin_width, a shorter recording ends with empty frames.",
                   1, Binning::most_frames)
          .optional("those of the longest recording"),
      Key::choice("split_by",
                  "Cuts each recording into the same number of frames, which the key frames gives. With time, the "
                  "frames of a recording last equally long. With number, they hold equally many events.",
                  {"time", "number"})
          .optional("each frame covers bin_width"),
      Key::custom("origin",
                  "The time at which a recording's first frame starts, in the unit of bin_width. With first, each "
                  "recording starts at its earliest event.",
                  "a whole time, or first", {"first"})
          .fallback("first"),
      Key::boolean("trim",
                   "Leaves out the events before the origin and after the last frame, which are otherwise errors. With "
                   "split_by, it leaves out the remainder that the last frame would take.")
          .fallback("false"),
      Key::custom(
          "sensor",
          "The size of the sensor, for a layer that is smaller. The events are downsampled: an event at x counts "
          "at floor(x · layer width / sensor width), and likewise for y.",
          "[height, width], or [channels]")
          .optional("the size of the layer"),
      Key::boolean("binary", "A neuron shows 1 if it has any event in the frame, in place of the number of its events.")
          .fallback("false"),
      Key::text("columns",
                "What the columns of a plain .npy array [events, columns] hold, with one letter for each column: x, y, "
                "t for the time, p for the polarity, and _ for a column to skip.",
                "letters such as xytp, with x and t among them")
          .optional("xypt for tonic's DVS Gesture; other plain arrays need this key"),
      Key::choice("time_unit",
                  "The unit of the times in NumPy and HDF5 files. gsyn converts the times to whole microseconds, and "
                  "rounds down. Times with fractions need a unit.",
                  {"s", "ms", "us"})
          .optional("s for floats in HDF5, and ms for tonic's DVS Gesture; other times stay as they are"),
      labels_from_key("folders, but file_names for tonic's DVS Gesture"),
      order_key()};
  registry.layers.add(
      {"events",
       "An input that counts the events of recordings into frames, and shows the frames in turn. For an "
       "event camera the shape is [height, width, 2], with off events in feature 0 and on events in "
       "feature 1; a single feature adds the two. For spikes without y, such as SHD's, it is [channels].",
       own + source_keys(), build_events});
}

}  // namespace gsyn
