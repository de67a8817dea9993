#include <fmt/core.h>

#include <algorithm>

#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "files/formats/sample_file.hpp"
#include "files/images/listing.hpp"
#include "frontends/petavision/types/item_order.hpp"
#include "frontends/petavision/types/jitter.hpp"
#include "frontends/petavision/types/placement.hpp"
#include "frontends/petavision/types/types.hpp"
#include "types/inputs/decoding_ahead.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {
namespace {

using PairYX = std::array<Index, 2>;

constexpr Index largest_frames_number = std::numeric_limits<std::int32_t>::max();

// By the enums of PicturePlacement, with the anchors row by row.
std::vector<std::string> anchor_names() { return {"tl", "tc", "tr", "cl", "cc", "cr", "bl", "bc", "br"}; }
std::vector<std::string> scaling_names() { return {"none", "cover", "contain"}; }
std::vector<std::string> interpolation_names() { return {"bicubic", "nearest"}; }

// Either an array of pictures with the same extents, or pictures that any thread may load.
struct Items {
  Index count = 0;
  std::function<Picture(Index item)> load{};
  std::filesystem::path array{};
  PairYX extents{};
};

// From an item to a frame.
struct Crop {
  Shape shape;
  PairYX margin;
  PicturePlacement placement;
  InputNorm norm;
  bool invert;
  float pad;
  bool marks_region;

  // Appends the part of a frame that has `rim` cells around the layer.
  void append(const Picture& item, const Jitter::Draw& draw, PairYX rim, const SamplePart& part,
              std::vector<float>& frames) const {
    PicturePlacement shifted = placement;
    for (const int axis : {0, 1}) shifted.offset[axis] -= draw.shift[axis];
    auto [piece, corner] = shifted.cut(item);
    if (!piece.values.empty()) normalise(piece.values);
    if (marks_region) std::ranges::fill(piece.values, 1.0F);
    for (const int axis : {0, 1}) corner[axis] += rim[axis] - margin[axis];
    Picture frame{shape.space[1] + 2 * rim[0], shape.space[2] + 2 * rim[1], shape.features};
    frame.values.assign(frame.height * frame.width * frame.features, pad);
    frame.paste(piece, corner);
    for (const int axis : {0, 1}) {
      if (draw.flips[axis]) frame.flip(axis);
    }
    const Index start = std::ssize(frames);
    frames.resize(start + part.tile.box.count());
    part.crop(frame.values.data(), frames.data() + start);
  }

  void normalise(std::span<float> values) const {
    double mirror = 0;
    if (norm.kind != InputNorm::Kind::none) {
      // Nothing is scaled, so nothing can become too large.
      static_cast<void>(norm.apply(values));
    } else if (invert) {
      const auto [least, most] = std::ranges::minmax(values);
      mirror = static_cast<double>(least) + most;
    }
    if (!invert) return;
    for (float& value : values) value = static_cast<float>(mirror - value);
  }
};

struct FrameSource {
  Items items;
  ItemOrder order;
  SampleSchedule schedule;
  Crop crop;
  Jitter jitter;

  // Calls visit(item, draw) for each of the elements.
  template <class Visit>
  void for_each_shown(Index step, Range elements, const Visit& visit) const {
    const Index round = step / schedule.hold;
    for (Index element = elements.begin; const Index item : order.shown(round, elements))
      visit(item, jitter.at(round * schedule.hold, element++));
  }
};

SampleReader open_loaded_frames(const std::shared_ptr<const FrameSource>& frame_source, PairYX rim,
                                const SamplePart& part) {
  const auto decode = [=](Index step, Range elements) {
    std::vector<float> frames;
    frame_source->for_each_shown(step, elements, [&](Index item, const Jitter::Draw& draw) {
      frame_source->crop.append(frame_source->items.load(item), draw, rim, part, frames);
    });
    return frames;
  };
  return decoding_ahead(decode, frame_source->schedule, part);
}

// Reading an array takes less time than starting a thread for it.
SampleReader open_array_frames(const std::shared_ptr<const FrameSource>& frame_source, PairYX rim,
                               const SamplePart& part) {
  Picture picture{frame_source->items.extents[0], frame_source->items.extents[1], frame_source->crop.shape.features};
  const Index length = picture.height * picture.width * picture.features;
  picture.values.resize(length);
  return [=, picture = std::move(picture), opened = SampleFile(frame_source->items.array),
          file = std::optional<SampleFile>(), frame = std::vector<float>()](auto frames) mutable {
    // A file remembers an overflow.
    if (!file || file->overflowed()) file = opened;
    for (auto [step, out] : frames) {
      frame_source->for_each_shown(step, part.elements, [&, &next = out](Index item, const Jitter::Draw& draw) {
        file->read_values(item * length, length, picture.values.data());
        frame.clear();
        frame_source->crop.append(picture, draw, rim, part, frame);
        next = std::ranges::copy(frame, next).out;
      });
    }
    if (file->overflowed())
      throw InputError(quote(frame_source->items.array.string()) + " has a value that is too large for float32");
  };
}

std::function<SampleReader(const SamplePart&)> frames_opener(const Params& params,
                                                             const std::shared_ptr<const FrameSource>& frame_source,
                                                             PairYX rim) {
  return [=, errors = SourceErrors(params)](const SamplePart& part) {
    const auto open = frame_source->items.load ? open_loaded_frames : open_array_frames;
    return errors.around([&] { return open(frame_source, rim, part); });
  };
}

// [items, y, x], or that with the features.
void check_items_shape(const std::filesystem::path& path, const std::vector<Index>& found, Index features) {
  const bool fits = found.size() == 4 ? found[3] == features : found.size() == 3 && features == 1;
  const std::string start = fmt::format("{} has shape {}", quote(path.string()), format_list(found));
  if (!fits)
    throw InputError(fmt::format("{}, expected [items, y, x, {}], with the layer's features", start, features));
  if (std::ranges::count(found, 0) > 0) throw InputError(start + ", expected at least one item with a value");
  // The size of a sparse file does not bound this.
  if (const auto bytes = static_cast<double>(found[1] * found[2] * features) * sizeof(float);
      bytes > static_cast<double>(available_host_bytes()))
    throw InputError(fmt::format("{}, and one item needs {}, more memory than is free", start, format_size(bytes)));
}

Items array_items(const Params& params, const std::filesystem::path& path, Index features) {
  const std::vector<Index> found = params.about("source", [&] { return SampleFile(path).shape(); });
  params.about("source", [&] { check_items_shape(path, found, features); });
  params.stream("source");
  return {.count = found[0], .array = path, .extents = {found[1], found[2]}};
}

Picture first_frame_of(const DataFiles& files, Index item, Index features) {
  SampleFile file(files.paths()[item]);
  check_items_shape(files.paths()[item], file.shape(), features);
  Picture picture{file.shape()[1], file.shape()[2], features};
  picture.values.resize(picture.height * picture.width * features);
  file.read_values(0, std::ssize(picture.values), picture.values.data());
  files.require_unchanged(item);
  return picture;
}

// Only the lines count, and not the folder in which the list happens to lie.
Items class_items(const Params& params, const std::filesystem::path& path, const Shape& shape) {
  const Value& classes = params.value("classes");
  if (extension_of(path) != ".txt") params.fail("classes", "it is for a source that is a .txt list");
  if (std::ssize(classes.items) != shape.features ||
      std::ranges::any_of(classes.items, &std::string::empty, &Value::text))
    params.reject("classes", classes);
  std::array<float, 2> values{1, 0};
  for (std::size_t i = 0; i < 2 && params.has("class_values"); ++i) {
    const Value& pair = params.value("class_values");
    if (pair.items.size() != 2 || !Key::number("", "").accepts(pair.items[i])) params.reject("class_values", pair);
    values[i] = static_cast<float>(*pair.items[i].number());
  }
  std::vector<ListedLine> lines = params.about("source", [&path] { return read_lines(path); });
  const Index count = std::ssize(lines);
  return {count, [=, lines = std::move(lines)](Index item) {
            Picture picture{shape.space[1], shape.space[2], shape.features, std::vector<float>(shape.neurons())};
            for (Index i = 0; i < shape.neurons(); ++i) {
              const bool is_named = lines[item].text.find(classes.items[i % shape.features].text) != std::string::npos;
              picture.values[i] = values[is_named ? 0 : 1];
            }
            return picture;
          }};
}

Items read_items(Params& params, const Shape& shape) {
  const std::filesystem::path path = params.file("source");
  const std::string extension = extension_of(path);
  std::optional<std::filesystem::path> folder;
  if (params.has("list_folder")) {
    if (extension != ".txt") params.fail("list_folder", "it is for a source that is a .txt list");
    folder = params.file("list_folder");
    if (std::error_code unreadable; !std::filesystem::is_directory(*folder, unreadable))
      params.fail("list_folder", "there is no folder " + quote(folder->string()));
  }
  if (params.has("class_values") && !params.has("classes")) params.fail("class_values", "it is for the key classes");
  if (params.has("classes")) return class_items(params, path, shape);
  if (extension == ".pvp" || extension == ".npy") return array_items(params, path, shape.features);
  if (extension != ".txt" && !is_named_as_image(path)) params.reject("source", params.value("source"));
  const auto files = params.add_files(
      "source", params.about("source", [&] { return list_images(path, NameOrder::bytes, folder).found; }));
  const Index count = std::ssize(files->paths());
  const Index features = shape.features;
  if (is_pvp(files->paths().front()))
    return {count, [=](Index item) { return first_frame_of(*files, item, features); }};
  if (features > 4) {
    params.fail("shape", fmt::format("found {} features, expected 1 for grey, 2 for grey and alpha, 3 for RGB or 4 "
                                     "for RGBA, since the source has images",
                                     features));
  }
  return {count, [=](Index item) { return Picture::of(read_image(*files, item), features); }};
}

// One number for all, or a list of `count`.
std::vector<Index> read_each(const Params& params, std::string_view key, Index count, Index least,
                             std::string_view what) {
  const Value& value = params.value(key);
  if (!value.is(Value::Kind::list)) {
    std::vector<Index> same(count, params.integer_in(key, value, least, largest_frames_number));
    return same;
  }
  if (std::ssize(value.items) != count)
    params.fail(key, fmt::format("found a list of {}, expected {}: {}", value.items.size(), count, what));
  std::vector<Index> numbers;
  numbers.reserve(count);
  for (const Value& item : value.items) numbers.push_back(params.integer_in(key, item, least, largest_frames_number));
  return numbers;
}

PairYX read_pair_yx(const Params& params, std::string_view key, Index least) {
  const std::vector<Index> numbers = read_each(params, key, 2, least, "y and x");
  return {numbers[0], numbers[1]};
}

ItemOrder read_item_order(const Params& params, Index items, const Simulation& simulation) {
  if (items < 1 || items > ItemOrder::most_items)
    params.fail("source", fmt::format("found {} items, expected 1 to {}", items, ItemOrder::most_items));
  const Index batch = simulation.batch;
  const auto per_element = [&](std::string_view key, Index least, Index otherwise) {
    return params.has(key) ? read_each(params, key, batch, least, "a number for each batch element")
                           : std::vector<Index>(batch, otherwise);
  };
  ItemOrder order{.items = items,
                  .first = per_element("shift", -largest_frames_number, 0),
                  .advance = per_element("advance", 1, batch),
                  .returns_to_first = params.text("wrap") == "first"};
  const bool spread = params.has("first") && params.text("first") == "spread";
  const bool listed = params.has("first") && !spread;
  const std::vector<Index> given = listed ? per_element("first", 0, 0) : std::vector<Index>();
  for (Index b = 0; b < batch; ++b)
    order.first[b] = floor_mod(order.first[b] + (listed ? given[b] : b * (spread ? items / batch : 1)), items);
  if (params.boolean("shuffle")) order.shuffle = simulation.seed;
  if (params.has("shuffle_seed")) {
    if (!order.shuffle) params.fail("shuffle_seed", "it is for a layer with shuffle");
    *order.shuffle ^= params.integer("shuffle_seed");
  }
  return order;
}

// It has the `normalise` of the other inputs, without their `scale`.
InputNorm unscaled_norm(const Params& params) {
  Value keys = Value::map();
  keys.set("normalise", params.value("normalise"));
  return InputNorm(Params(keys, source_keys(), params.subject(), params.location("normalise"), params.scope()));
}

Crop read_crop(const Params& params, const Shape& shape) {
  const auto choice = [&params](std::string_view key, const std::vector<std::string>& names) {
    return params.lookup(key, "choice", Names(names));
  };
  const PairYX margin = read_pair_yx(params, "margin", 0);
  const PairYX with_margin{shape.space[1] + 2 * margin[0], shape.space[2] + 2 * margin[1]};
  params.about("margin", [&] { return checked_count(std::array{with_margin[0], with_margin[1], shape.features}); });

  const std::size_t anchor = choice("anchor", anchor_names());
  const PicturePlacement placement{
      with_margin,
      {static_cast<PicturePlacement::Anchor>(anchor / 3), static_cast<PicturePlacement::Anchor>(anchor % 3)},
      read_pair_yx(params, "offset", -largest_frames_number),
      static_cast<PicturePlacement::Resize>(choice("resize", scaling_names())),
      static_cast<PicturePlacement::Interpolation>(choice("interpolation", interpolation_names()))};
  return {shape,
          margin,
          placement,
          unscaled_norm(params),
          params.boolean("invert"),
          params.single("pad"),
          params.has("region") && params.boolean("region")};
}

Dynamics build_frames(Params& params, const Layer& layer, const Model& model) {
  if (layer.shape.rank != 2)
    params.fail("shape", "found " + layer.shape.text() + ", expected [height, width, features]");
  Items items = read_items(params, layer.shape);
  const Index stored = items.count;
  const Index batch = model.simulation.batch;
  const Index hold =
      params.text("hold") == "forever" ? most_steps : params.integer_in("hold", params.value("hold"), 1, most_steps);
  // More than any run shows, and few enough to count.
  const Index samples = std::min(ceil_div(most_steps, hold), std::numeric_limits<Index>::max() / 4 / batch) * batch;
  const auto frame_source =
      std::make_shared<const FrameSource>(FrameSource{std::move(items),
                                                      read_item_order(params, stored, model.simulation),
                                                      {samples, batch, hold},
                                                      read_crop(params, layer.shape),
                                                      Jitter::of(params, model.simulation.seed)});
  const PairYX margin = frame_source->crop.margin;
  Source source{
      .stream = {frame_source->schedule, stored}, .frame_steps = hold, .open = frames_opener(params, frame_source, {})};
  source.endless = true;
  source.shuffles = params.boolean("shuffle");
  source.states_shuffle = params.given("shuffle");
  source.margin = {{0, margin[0], margin[1]}, {0, margin[0], margin[1]}};
  if (!source.margin.empty()) source.open_with_margin = frames_opener(params, frame_source, margin);
  source.next_places = [order = frame_source->order, hold, batch](Index steps) {
    return order.places(hold < most_steps ? ceil_div(steps, hold) : 0, {0, batch});
  };
  Dynamics dynamics = showing(source);
  dynamics.has_own_halo = !source.margin.empty() && !layer.border.copies_cells();
  return dynamics;
}

}  // namespace

void add_frames_layer(Registry& registry) {
  const std::string per_element = "a whole number, or a list with one for each batch element";
  const Keys keys{
      Key::text("source",
                "The items to show: the frames of a .pvp file of activity, an array [items, y, x, features], one "
                "image, or a .txt list. Each line of a list names an image, or a .pvp file whose first frame is taken.",
                "a .pvp, .npy, .png, .jpg, .jpeg or .txt file"),
      Key::text("list_folder", "The folder to which the paths in a .txt `source` are relative.", "a folder")
          .optional("the folder of the list"),
      Key::custom("hold", "The number of steps for which each item is shown.",
                  "a whole number of 1 or more, or forever", {"forever"})
          .fallback("1"),
      Key::custom("first",
                  "The number of the item with which each batch element starts. `spread` starts element b at item b · "
                  "floor(items / batch).",
                  "spread, " + per_element, {"spread"})
          .optional("item b for batch element b"),
      Key::custom("shift", "A number that is added to `first`, modulo the number of items.", per_element).optional("0"),
      Key::custom("advance", "The number of items by which a batch element moves on after each `hold`.", per_element)
          .optional("the batch size"),
      Key::choice("wrap",
                  "What a batch element does after the last item: `modulo` counts on modulo the number of items, and "
                  "`first` returns to the element's first item.",
                  {"modulo", "first"})
          .fallback("modulo"),
      Key::boolean("shuffle",
                   "Shows the items in a random order, which is drawn anew whenever a batch element passes the last "
                   "item. Layers that move alike through equally many items get the same order.")
          .fallback("false"),
      Key::integer("shuffle_seed", "With `shuffle`: layers with different values of this seed get different orders.", 0,
                   std::numeric_limits<Index>::max())
          .optional("0"),
      Key::choice("anchor",
                  "The point at which an item is aligned with the layer. The first letter is for top, centre or "
                  "bottom, and the second for left, centre or right.",
                  anchor_names())
          .fallback("tl"),
      Key::custom("offset",
                  "Moves the layer's view of the item down and right from `anchor` by this many cells. Parts that "
                  "`resize` has cropped do not come back into view.",
                  "[y, x], or one whole number for both")
          .fallback("0"),
      Key::choice("resize",
                  "Scales each item and keeps its proportions: `cover` makes the item just cover the layer, and "
                  "`contain` makes the item just fit into the layer.",
                  scaling_names())
          .fallback("none"),
      Key::choice("interpolation",
                  "The interpolation that `resize` uses. Neither method smooths an item before shrinking it.",
                  interpolation_names())
          .fallback("bicubic"),
      Key::choice("normalise",
                  "Normalises the visible part of each item. `standard` subtracts the mean and divides by the standard "
                  "deviation, and `range` maps the values onto 0 to 1. An item of equal values becomes 0.",
                  {"none", "standard", "range"})
          .fallback("none"),
      Key::boolean(
          "invert",
          "Negates each item after `normalise`. With `normalise: none`, each value x becomes min + max − x instead.")
          .fallback("false"),
      Key::number("pad", "The value of the layer's cells that the item does not cover.").fallback("0"),
      Key::custom("margin",
                  "The number of cells around the layer that the item also fills. Connections read these cells beyond "
                  "the layer's edge, unless `border` is `mirror` or `wrap`.",
                  "[y, x], or one whole number for both")
          .fallback("0"),
      Jitter::key(),
      Key::boolean("region", "Shows 1 wherever the item covers the layer, in place of the item's values.")
          .optional("false"),
      Key::custom("classes",
                  "Shows labels in place of the images of a .txt `source`. Feature k takes the first of `class_values` "
                  "if the image's line in the list contains text k, and otherwise the second.",
                  "a list of texts, one for each feature")
          .optional("none"),
      Key::custom(
          "class_values",
          "With `classes`: the activity of a feature whose class is present, and of a feature whose class is absent.",
          "[present, absent]")
          .optional("[1, 0]")};
  registry.layers.add(
      {"frames",
       "An input of images or .pvp frames that follows PetaVision's input layers. Each batch element moves through the "
       "items on its own, and the input never runs out. `anchor` and `offset` place each item on the layer.",
       keys, build_frames});
}

}  // namespace gsyn
