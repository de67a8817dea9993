#include <utility>

#include "files/images/fit.hpp"
#include "files/images/listing.hpp"
#include "types/inputs/decoding_ahead.hpp"
#include "types/inputs/folder_keys.hpp"
#include "types/inputs/inputs.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {
namespace {

// By Fit::Resize.
std::vector<std::string> resize_names() { return {"cover", "contain", "stretch", "none"}; }

// The images of each item of `source`, one after another.
struct ImageFiles {
  std::map<Index, std::shared_ptr<const DataFiles>, std::greater<>> by_first_sample;
  Index count = 0;
  AmbiguousOrder order;
  std::filesystem::path last_item;

  void add(Params& item, const Params& layer) {
    if (!item.value("source").is(Value::Kind::scalar)) item.reject("source", item.value("source"));
    const std::filesystem::path path = last_item = item.file("source");
    FolderSearch search = item.about("source", [&] { return list_images(path, read_order(layer)); });
    warn_of_skipped(item, search.skipped);
    const auto own = std::filesystem::is_directory(path) ? ambiguous_order(layer, search.found) : std::nullopt;
    if (own) order.example = own->example;
    const Index first = std::exchange(count, count + std::ssize(search.found));
    for (Index i = 0; i < count - first; ++i) order.by_numbers.push_back(first + (own ? own->by_numbers[i] : i));
    by_first_sample[first] = item.add_files("source", std::move(search.found));
  }

  Image read(Index sample) const {
    const auto& [first, files] = *by_first_sample.lower_bound(sample);
    return read_image(*files, sample - first);
  }
};

struct ImageSource {
  ImageFiles files;
  SampleStream stream;
  Fit fit;
  InputNorm norm;
  std::optional<RandomStream> random_crop;

  Index values() const { return fit.height * fit.width * fit.channels; }

  std::vector<float> decode(Index step, Range elements, const SamplePart& part) const {
    std::vector<float> frames(elements.size() * part.tile.box.count());
    std::vector<float> frame(values());
    for (Index i = 0; i < elements.size(); ++i) {
      const Index sample = stream.sample(step, elements.begin + i);
      // Just short of a half, so that an odd pixel falls at the end.
      constexpr double centre = 0.5 - 0x1p-45;
      fit.apply(files.read(sample),
                random_crop ? random_crop->uniform_pair(sample, stream.pass(step)) : std::array{centre, centre},
                frame.data());
      if (!norm.apply(frame)) throw InputError("an image has a value that is too large for float32 once it is scaled");
      part.crop(frame.data(), &frames[i * part.tile.box.count()]);
    }
    return frames;
  }
};

ImageFiles list_files(Params& params) {
  ImageFiles files;
  Value list = params.value("source");
  if (list.items.empty()) {
    files.add(params, params);
    return files;
  }
  for (std::size_t i = 0; i < list.items.size(); ++i) {
    Params item = params.item("source", i);
    files.add(item, params);
    list.items[i] = item.value("source");
  }
  params.resolve("source", list);
  return files;
}

Labels labels_of(const ImageFiles& files, const Params& params) {
  if (!params.value("source").items.empty() || !std::filesystem::is_directory(files.last_item))
    params.fail("labels_from", "this key needs one folder as the source");
  return read_labels(params, files.by_first_sample.at(0)->paths(), files.last_item, LabelSource::folders);
}

Dynamics build_images(Params& params, const Layer& layer, const Model& model) {
  const Shape& shape = layer.shape;
  if (shape.rank != 2 || shape.features > 4) {
    params.fail("shape", "found " + shape.text() +
                             ", expected [height, width, features] with 1 feature for grey, 2 for "
                             "grey and alpha, 3 for RGB or 4 for RGBA");
  }
  ImageFiles files = list_files(params);
  Source source = read_source(params, files.count, 1, model);
  if (!files.order.example.empty()) source.ambiguous_order = std::make_shared<const AmbiguousOrder>(files.order);
  if (params.has("labels_from")) source.labels = std::make_shared<const Labels>(labels_of(files, params));
  const Fit fit{static_cast<Fit::Resize>(params.lookup("resize", "choice", Names(resize_names()))), shape.space[1],
                shape.space[2], shape.features};
  std::optional<RandomStream> random_crop;
  if (params.text("crop") == "random") random_crop.emplace(model.simulation.seed, layer.name + "/crop");
  const auto image_source = std::make_shared<const ImageSource>(
      ImageSource{std::move(files), source.stream, fit, InputNorm(params), random_crop});
  source.open = [image_source, errors = SourceErrors(params)](const SamplePart& part) {
    const auto decode = [image_source, part](Index step, Range elements) {
      return image_source->decode(step, elements, part);
    };
    return errors.around([&] { return decoding_ahead(decode, image_source->stream.schedule, part); });
  };
  return showing(source);
}

}  // namespace

void add_images_layer(Registry& registry) {
  const Keys own{
      Key::custom("source",
                  "The images. A folder is searched with its subfolders, and its images are sorted by path. A .txt "
                  "file lists one image on each line, by a path relative to that file.",
                  "a folder, a .txt file, an image, or a list of those"),
      Key::choice(
          "resize",
          "How each image is scaled to the layer. cover makes it just cover the layer, and contain makes it just fit "
          "inside, both in proportion. stretch gives it the layer's height and width, and none keeps its size.",
          resize_names())
          .fallback("cover"),
      Key::choice("crop",
                  "Which part of an image that is larger than the layer is shown, and where a smaller image lies among "
                  "zeros. random draws a new place for each image in each epoch.",
                  {"centre", "random"})
          .fallback("centre"),
      labels_from_key("the images have no labels"), order_key()};
  registry.layers.add(
      {"images",
       "An input of PNG and JPEG images, with values from 0 to 1. The layer's features choose grey (1), "
       "grey and alpha (2), RGB (3) or RGBA (4).",
       own + source_keys(), build_images});
}

}  // namespace gsyn
