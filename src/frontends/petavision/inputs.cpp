#include <cmath>

#include "core/text.hpp"
#include "files/formats/file.hpp"
#include "files/formats/folder_search.hpp"
#include "files/images/listing.hpp"
#include "frontends/petavision/parts.hpp"
#include "model/schedule.hpp"

namespace gsyn::pv {
namespace {

// It is empty without the key.
std::vector<Index> for_each_element(const Column& column, const Settings& keys, const char* key, Index least) {
  const std::vector<double> numbers = keys.numbers(key);
  if (!numbers.empty() && std::ssize(numbers) != column.batch)
    keys.fail(key, fmt::format("found {} values, expected nbatch, which is {}", numbers.size(), column.batch));
  std::vector<Index> wholes;
  wholes.reserve(numbers.size());
  for (const double number : numbers) {
    if (std::abs(number) > Settings::largest_whole || (number < 0 && least == 0))
      keys.fail(key, fmt::format("found {:g}, expected the number of a frame", number));
    wholes.push_back(std::max<Index>(std::llround(number), least));
  }
  return wholes;
}

void set_sequence(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  const Index hold = column.display_steps(keys);
  hold > 0 ? layer.set("hold", hold) : layer.set("hold", "forever");
  const std::string method = batch_method(keys);
  const std::vector<Index> starts = for_each_element(column, keys, "start_frame_index", 0);
  if (method == "bySpecified") {
    const std::vector<Index> skips = for_each_element(column, keys, "skip_frame_index", 1);
    layer.set("first", starts.empty() ? value_of(0) : one_or_all(starts))
        .set("advance", skips.empty() ? value_of(1) : one_or_all(skips));
    if (keys.flag("resetToStartOnLoop", false)) layer.set("wrap", "first");
  } else {
    if (method == "byList" || method == "byMovie") layer.set("first", "spread").set("advance", 1);
    if (std::ranges::count(starts, 0) < std::ssize(starts)) layer.set("shift", one_or_all(starts));
    if (method == "random")
      layer.set("shuffle", true).set_unless("shuffle_seed", input_seed(keys) ^ column.shuffle_seed, 0);
  }
  const std::optional<std::vector<Index>> places = restored_places(column, sheet);
  if (!places) return;
  layer.set("first", one_or_all(*places)).erase("shift");
  if (layer.value().entry("wrap") != nullptr)
    keys.differs("resetToStartOnLoop", "returns to start_frame_index, and not to the checkpoint's frame");
}

// PetaVision takes the two letters in either order.
std::string anchor_of(const Settings& keys) {
  const std::string anchor = keys.choice(
      "offsetAnchor",
      {"tl", "tc", "tr", "cl", "cc", "cr", "bl", "bc", "br", "lt", "ct", "rt", "lc", "rc", "lb", "cb", "rb"}, "tl");
  const bool is_turned = anchor[0] == 'l' || anchor[0] == 'r' || anchor[1] == 't' || anchor[1] == 'b';
  return is_turned ? std::string{anchor[1], anchor[0]} : anchor;
}

void set_jitter(const Column& column, const Settings& keys, Mapping& layer) {
  const char* key = "jitterChangeInterval";
  for (const char* other : {"maxShiftX", "maxShiftY", "xFlipEnabled", "yFlipEnabled"}) {
    if (!keys.has(key) && keys.flag(other, false)) keys.fail(other, "it needs a jitterChangeInterval above 0");
  }
  const Index interval = keys.whole(key, 0, -Settings::largest_whole);
  if (interval <= 0) return;
  const Index hold = column.display_steps(keys);
  const bool counts_items =
      keys.choice("jitterChangeIntervalUnit", {"displayPeriod", "timestep"}, "displayPeriod") == "displayPeriod";
  if (counts_items && hold == 0) return keys.warn(key, "it has no effect without a displayPeriod");
  Mapping jitter(keys.location(key));
  for (const auto& [axis, shift] : {std::pair<std::string, const char*>("y", "maxShiftY"), {"x", "maxShiftX"}}) {
    jitter.set_unless("shift_" + axis, keys.whole(shift, 0, 0, 1 << 20), 0);
    if (keys.flag(axis + "FlipEnabled", false))
      jitter.set("flip_" + axis, keys.flag(axis + "FlipToggle", false) ? "alternate" : "random");
  }
  if (jitter.value().entries.empty()) return;
  const Index period = !counts_items ? interval : (hold < most_steps / interval ? interval * hold : most_steps);
  if (hold > 1 && period > 1) keys.differs(key, "misses a change unless an item starts on a multiple of the interval");
  jitter.set("every", hold > 0 ? period : most_steps).set("seed", input_seed(keys));
  layer.set("jitter", jitter.value());
}

void set_classes(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  const char* key = "classList";
  const std::filesystem::path path =
      keys.text(key, "").empty() ? output_path(column.keys) / "classes.txt" : std::filesystem::path(path_in(keys, key));
  std::vector<std::string> classes;
  for (const ListedLine& line : keys.about(key, [&path] { return read_lines(path); })) classes.push_back(line.text);
  if (std::ssize(classes) != sheet.nf)
    keys.fail(key, fmt::format("{} has {} classes, expected nf, which is {}", quote(path.string()), classes.size(),
                               sheet.nf));
  const std::string source = sheet.original->keys.text("inputPath");
  const std::vector values{keys.number("gtClassTrueValue", 1), keys.number("gtClassFalseValue", -1)};
  if (extension_of(source) == ".txt")
    return void(layer.set("classes", classes).set("class_values", values).set("step_zero", "silent"));
  keys.fail("inputLayerName", "an input whose inputPath is no .txt list is not supported here");
}

void set_picture(const Column& column, const Settings& keys, Mapping& layer) {
  const auto offset = [&keys](const char* key) { return keys.whole(key, 0, -Settings::largest_whole); };
  layer.set_unless("anchor", anchor_of(keys), "tl")
      .set_unless("offset", std::vector{offset("offsetY"), offset("offsetX")}, {0, 0});
  set_jitter(column, keys, layer);
  if (keys.flag("autoResizeFlag", false)) {
    layer.set("resize", keys.choice("aspectRatioAdjustment", {"crop", "pad"}, "crop") == "crop" ? "cover" : "contain");
    if (keys.choice("interpolationMethod", {"bicubic", "nearestNeighbor"}, "bicubic") != "bicubic")
      layer.set("interpolation", "nearest");
  }
}

}  // namespace

Index input_seed(const Settings& keys) { return keys.whole("randomSeed", usual_input_seed, 0, Index{1} << 32); }

std::string batch_method(const Settings& keys) {
  return keys.choice("batchMethod", {"byFile", "byImage", "byList", "byMovie", "bySpecified", "random"}, "byFile");
}

void describe_input(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Sheet& input = sheet.follows_input() ? *sheet.original : sheet;
  const Settings& keys = input.keys;
  const std::string source = path_in(keys, "inputPath");
  attempt(keys, [&] { keys.about("inputPath", [&source] { return InputFile(source).size(); }); });
  layer.set("type", "frames").set("source", Value::scalar(source, keys.location("inputPath")));
  if (extension_of(source) == ".txt") layer.set("list_folder", std::filesystem::current_path().string());
  set_sequence(column, input, layer);
  if (sheet.is_label()) return set_classes(column, sheet, layer);
  set_picture(column, keys, layer);
  if (keys.flag("useInputBCflag", false) && sheet.has_halo())
    layer.set("margin", std::vector{sheet.halo[0], sheet.halo[1]});
  if (sheet.follows_input()) {
    if (column.display_steps(keys) > 0) sheet.keys.differs({}, "keeps the regions of earlier items");
    return void(layer.set("region", true));
  }
  if (keys.flag("normalizeLuminanceFlag", false))
    layer.set("normalise", keys.flag("normalizeStdDev", true) ? "standard" : "range");
  layer.set_unless("invert", keys.flag("inverseFlag", false), false).set_unless("pad", keys.number("padValue", 0), 0);
}

}  // namespace gsyn::pv
