#include <cmath>

#include "files/formats/file.hpp"
#include "frontends/petavision/parts.hpp"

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
  const Index hold = column.steps_of(keys, "displayPeriod", static_cast<double>(keys.whole("displayPeriod", 0, 0)));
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
    layer.set_unless("shuffle", method == "random", false);
  }
  const std::optional<std::vector<Index>> places = restored_places(column, sheet);
  if (!places) return;
  layer.set("first", one_or_all(*places)).erase("shift");
  if (layer.value().entry("wrap") != nullptr)
    keys.differs("resetToStartOnLoop", "returns to start_frame_index, and not to the checkpoint's frame");
}

}  // namespace

std::string batch_method(const Settings& keys) {
  return keys.choice("batchMethod", {"byFile", "byImage", "byList", "byMovie", "bySpecified", "random"}, "byFile");
}

void describe_input(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  const std::string source = path_in(keys, "inputPath");
  attempt(keys, [&] { keys.about("inputPath", [&source] { return InputFile(source).size(); }); });
  layer.set("type", "frames").set("source", Value::scalar(source, keys.location("inputPath")));
  if (source.ends_with(".txt")) layer.set("list_folder", std::filesystem::current_path().string());
  set_sequence(column, sheet, layer);
  const auto offset = [&keys](const char* key) { return keys.whole(key, 0, -Settings::largest_whole); };
  layer
      .set_unless("anchor", keys.choice("offsetAnchor", {"tl", "tc", "tr", "cl", "cc", "cr", "bl", "bc", "br"}, "tl"),
                  "tl")
      .set_unless("offset", std::vector{offset("offsetY"), offset("offsetX")}, {0, 0});
  if (keys.flag("autoResizeFlag", false)) {
    layer.set("resize", keys.choice("aspectRatioAdjustment", {"crop", "pad"}, "crop") == "crop" ? "cover" : "contain");
    if (keys.choice("interpolationMethod", {"bicubic", "nearestNeighbor"}, "bicubic") != "bicubic")
      layer.set("interpolation", "nearest");
  }
  if (keys.flag("normalizeLuminanceFlag", false))
    layer.set("normalise", keys.flag("normalizeStdDev", true) ? "standard" : "range");
  layer.set_unless("invert", keys.flag("inverseFlag", false), false).set_unless("pad", keys.number("padValue", 0), 0);
  if (keys.flag("useInputBCflag", false) && sheet.has_halo())
    layer.set("margin", std::vector{sheet.halo[0], sheet.halo[1]});
}

}  // namespace gsyn::pv
