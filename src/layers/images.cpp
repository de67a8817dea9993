#include <omp.h>

#include <deque>
#include <future>

#include "images/fit.hpp"
#include "images/listing.hpp"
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

// Decodes the coming batches on threads of their own. An error waits until its batch is due.
class DecodingAhead {
 public:
  DecodingAhead(std::shared_ptr<const Album> album, SamplePart part)
      : album_(std::move(album)), part_(std::move(part)), threads_(omp_get_max_threads()) {}

  void read(Index step, float* out) {
    if (!ahead_.empty() && ahead_.front().step != step) ahead_.clear();
    const SampleSchedule& schedule = album_->stream.schedule;
    while (std::ssize(ahead_) <= ceil_div(threads_, part_.elements.size()))
      start(ahead_.empty() ? step : ahead_.back().step + schedule.hold);
    Batch due = std::move(ahead_.front());
    ahead_.pop_front();
    for (auto& share : due.shares) out = std::ranges::copy(share.get(), out).out;
  }

 private:
  struct Batch {
    Index step;
    std::vector<std::future<std::vector<float>>> shares{};
  };

  void start(Index step) {
    const Range live = part_.live(album_->stream.schedule, step);
    const Index per_thread = ceil_div(live.size(), threads_);
    ahead_.push_back({step});
    for (Index first = live.begin; first < live.end; first += per_thread) {
      ahead_.back().shares.push_back(std::async(std::launch::async, &Album::decode, album_, step,
                                                Range{first, std::min(first + per_thread, live.end)}, part_));
    }
  }

  std::shared_ptr<const Album> album_;
  SamplePart part_;
  Index threads_;
  std::deque<Batch> ahead_;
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
    return [=, ahead = std::make_shared<DecodingAhead>(album, part)](Index step, float* out) {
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
