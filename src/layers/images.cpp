#include "images/fit.hpp"
#include "images/listing.hpp"
#include "layers/decoding_ahead.hpp"
#include "layers/layers.hpp"
#include "layers/source_keys.hpp"

namespace gsyn {
namespace {

// By Fit::Resize.
std::vector<std::string> resize_names() { return {"cover", "contain", "stretch", "none"}; }

struct Album {
  std::vector<std::filesystem::path> paths;
  SampleStream stream;
  Fit fit;
  Levelling levelling;
  std::optional<RandomStream> random_crop;

  Index values() const { return fit.height * fit.width * fit.channels; }

  std::vector<float> decode(Index step, Range elements, const SamplePart& part) const {
    std::vector<float> frames(elements.size() * part.tile.box.count());
    std::vector<float> frame(values());
    for (Index i = 0; i < elements.size(); ++i) {
      const Index sample = stream.sample(step, elements.begin + i);
      // Just short of a half, so that an odd pixel falls at the end.
      constexpr double centre = 0.5 - 0x1p-45;
      fit.apply(read_image(paths[sample]),
                random_crop ? random_crop->uniform_pair(sample, stream.pass(step)) : std::array{centre, centre},
                frame.data());
      if (!levelling.apply(frame))
        throw InputError("an image has a value that is too large for float32 once it is scaled");
      part.crop(frame.data(), &frames[i * part.tile.box.count()]);
    }
    return frames;
  }
};

std::vector<std::filesystem::path> read_paths(Params& params) {
  const auto below = [](Params& one) {
    if (!one.value("source").is(Value::Kind::scalar)) one.reject("source", one.value("source"));
    const std::filesystem::path path = one.file("source");
    return one.about("source", [&path] { return list_images(path); });
  };
  Value list = params.value("source");
  if (list.items.empty()) return below(params);
  std::vector<std::filesystem::path> paths;
  for (std::size_t i = 0; i < list.items.size(); ++i) {
    Params item = params.item("source", i);
    std::ranges::move(below(item), std::back_inserter(paths));
    list.items[i] = item.value("source");
  }
  params.resolve("source", list);
  return paths;
}

Dynamics build_images(Params& params, const Layer& layer, const Model& model) {
  const Shape& shape = layer.shape;
  if (shape.rank != 2 || shape.features > 4) {
    params.fail("shape", "found " + shape.text() +
                             ", expected [height, width, features] with 1 feature for grey, 2 for "
                             "grey and alpha, 3 for RGB or 4 for RGBA");
  }
  std::vector<std::filesystem::path> paths = read_paths(params);
  Source source = read_source(params, std::ssize(paths), 1, model);
  const Fit fit{static_cast<Fit::Resize>(params.lookup("resize", "choice", Names(resize_names()))), shape.space[1],
                shape.space[2], shape.features};
  std::optional<RandomStream> random_crop;
  if (params.text("crop") == "random") random_crop.emplace(model.simulation.seed, layer.name + "/crop");
  const auto album =
      std::make_shared<const Album>(Album{std::move(paths), source.stream, fit, Levelling(params), random_crop});
  source.open = [album, place = params.place("source"),
                 subject = params.subject() + ": source"](const SamplePart& part) -> SampleReader {
    const auto decode = [album, part](Index step, Range elements) { return album->decode(step, elements, part); };
    return [=, ahead = std::make_shared<DecodingAhead>(decode, album->stream.schedule, part)](Index step, float* out) {
      blame(place, subject, [&] { ahead->read(step, out); });
    };
  };
  return showing(source);
}

}  // namespace

void add_images_layer(Registry& registry) {
  const Keys own{
      Key::custom("source",
                  "A folder is searched with its subfolders, and sorted by path. A .txt file has a path on each line, "
                  "relative to itself.",
                  "a folder, a .txt file, an image, or a list of those"),
      Key::choice(
          "resize",
          "cover and contain keep the proportions, and make the image just cover the layer or just fit into it.",
          resize_names())
          .fallback("cover"),
      Key::choice("crop", "Where a larger image is cut, or a smaller one lies among zeros. random is new on each pass.",
                  {"centre", "random"})
          .fallback("centre")};
  registry.layers.add(
      {"images",
       "An input of PNG and JPEG images, with values from 0 to 1. The layer's features choose grey (1), "
       "grey and alpha (2), RGB (3) or RGBA (4).",
       own + source_keys(), build_images});
}

}  // namespace gsyn
