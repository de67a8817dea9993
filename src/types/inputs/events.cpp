#include <fmt/core.h>

#include "core/text.hpp"
#include "files/events/binning.hpp"
#include "files/events/data_set.hpp"
#include "files/events/readers.hpp"
#include "types/inputs/decoding_ahead.hpp"
#include "types/inputs/folder_keys.hpp"
#include "types/inputs/inputs.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {
namespace {

struct Recordings {
  std::shared_ptr<const DataFiles> files;
  Binning binning;

  BinnedEvents bin(Index sample) const {
    const std::filesystem::path& path = files->paths()[sample];
    const auto read = [&](const EventVisitor& visit) {
      read_events(path, visit);
      files->require_unchanged(sample);
    };
    return {read, binning, quote(path.string())};
  }
};

// Holds the events of one batch, and draws a frame only when it is due.
class EventPlayer {
 public:
  EventPlayer(const std::shared_ptr<const Recordings>& recordings, const Source& source, InputNorm norm,
              const SamplePart& part)
      : schedule_(source.stream.schedule),
        frame_steps_(source.frame_steps),
        cells_(recordings->binning.cells()),
        norm_(norm),
        part_(part),
        // A long recording is not held several times over.
        ahead_(std::bind_front(bin_batch, recordings, source.stream), schedule_, part, schedule_.rounds() - 1) {}

  void read(Index step, float* out) {
    load(step - step % schedule_.hold);
    if (!part_.is_whole()) whole_frame_.resize(cells_);
    for (const BinnedEvents& events : batch_) {
      const std::span frame = part_.is_whole() ? std::span(out, cells_) : std::span(whole_frame_);
      events.draw(step % schedule_.hold / frame_steps_, frame);
      if ((norm_.kind != InputNorm::Kind::none || norm_.scale != 1) && !norm_.apply(frame))
        throw InputError("a count of events is too large for float32 once it is scaled");
      out = part_.is_whole() ? out + cells_ : part_.crop(frame.data(), out);
    }
  }

  void read(Index step, std::uint32_t* out) {
    load(step - step % schedule_.hold);
    const Index words = spike_words(part_.tile.box.count());
    const bool is_whole = part_.is_whole();
    for (const BinnedEvents& events : batch_) {
      std::fill_n(out, words, 0);
      for (const std::uint32_t cell : events.cells_of(step % schedule_.hold / frame_steps_)) {
        const Index bit = is_whole ? cell : place_in_tile(cell);
        if (bit >= 0) out[bit / 32] |= 1U << (bit % 32);
      }
      out += words;
    }
  }

 private:
  // Negative for a cell of another tile. The axes are the batch, y, x and the polarity.
  Index place_in_tile(Index cell) const {
    const auto& [origin, extent] = part_.tile.box;
    const Index polarities = part_.tile.whole[3];
    const Index row = part_.tile.whole[2] * polarities;
    const Index y = cell / row - origin[1];
    const Index along = cell % row - origin[2] * polarities;
    const Index length = extent[2] * polarities;
    return y < 0 || y >= extent[1] || along < 0 || along >= length ? -1 : y * length + along;
  }

  static std::vector<BinnedEvents> bin_batch(const std::shared_ptr<const Recordings>& recordings,
                                             const SampleStream& stream, Index step, Range elements) {
    std::vector<BinnedEvents> binned;
    for (Index element = elements.begin; element < elements.end; ++element)
      binned.push_back(recordings->bin(stream.sample(step, element)));
    return binned;
  }

  void load(Index first_step) {
    if (loaded_step_ == first_step) return;
    loaded_step_.reset();
    batch_.clear();
    ahead_.read(first_step, std::back_inserter(batch_));
    loaded_step_ = first_step;
  }

  SampleSchedule schedule_;
  Index frame_steps_;
  Index cells_;
  InputNorm norm_;
  SamplePart part_;
  std::vector<float> whole_frame_;  // before it is cropped
  BatchesAhead<BinnedEvents> ahead_;
  std::vector<BinnedEvents> batch_;
  std::optional<Index> loaded_step_;
};

Binning read_binning(Params& params, const Shape& shape) {
  if (shape.rank != 2 || shape.features > 2) {
    params.fail("shape", "found " + shape.text() +
                             ", expected the sensor's [height, width, 2], or 1 feature to merge the polarities");
  }
  if (shape.neurons() > Binning::most_cells)
    params.fail("shape", fmt::format("found {} neurons, expected at most {}", shape.neurons(), Binning::most_cells));
  Binning binning{.height = shape.space[1],
                  .width = shape.space[2],
                  .polarities = shape.features,
                  .bin_width = params.integer("bin_width"),
                  .trims = params.boolean("trim"),
                  .binary = params.boolean("binary")};
  if (params.text("origin") != "first") {
    using Limits = std::numeric_limits<Index>;
    binning.origin = params.integer_in("origin", params.value("origin"), Limits::min(), Limits::max());
    params.resolve("origin", Value::scalar(std::to_string(*binning.origin)));
  }
  if (params.has("frames")) binning.frames = params.integer("frames");
  if (binning.trims && !binning.frames && !binning.origin)
    params.fail("trim", "there is nothing to trim without the key 'frames', or a time as origin");
  return binning;
}

// It reads every recording that is shown, and so also finds their faults before the run.
Index frames_of_longest(const Params& params, const Recordings& recordings, const SampleStream& shown) {
  Index longest = 0;
  std::vector<Index> empty;
  for (Index sample = shown.first; sample < shown.first + shown.schedule.samples; ++sample) {
    const Index frames = params.about("source", [&] { return recordings.bin(sample).frames(); });
    if (frames == 0) empty.push_back(sample);
    longest = std::max(longest, frames);
  }
  if (!empty.empty()) {
    params.warn("source", fmt::format("{} of the {} recordings have no event to show, such as {}", empty.size(),
                                      shown.schedule.samples, quote(recordings.files->paths()[empty[0]].string())));
  }
  constexpr Index suspiciously_many = Index{1} << 22;
  if (longest > suspiciously_many)
    params.warn("bin_width",
                fmt::format("a recording lasts {} frames; look at the unit of its times, or for a stray one", longest));
  return std::max<Index>(longest, 1);
}

Dynamics build_events(Params& params, const Layer& layer, const Model& model) {
  const Binning binning = read_binning(params, layer.shape);
  const std::filesystem::path path = params.file("source");
  EventDataSet set = params.about("source", [&] { return list_recordings(path, read_order(params)); });
  warn_of_skipped(params, set.skipped);
  for (const std::string& name : set.empty_classes)
    params.warn("source", fmt::format("the folder {} has no recordings, and still counts as a class", quote(name)));
  const Index stored = std::ssize(set.paths);
  const auto recordings =
      std::make_shared<Recordings>(Recordings{params.add_files("source", std::move(set.paths)), binning});
  if (!binning.frames) {
    recordings->binning.frames = frames_of_longest(params, *recordings, read_source(params, stored, 1, model).stream);
    params.resolve("frames", Value::scalar(std::to_string(*recordings->binning.frames)));
  }
  Source source = read_source(params, stored, *recordings->binning.frames, model);
  if (auto order = ambiguous_order(params, recordings->files->paths()))
    source.ambiguous_order = std::make_shared<const AmbiguousOrder>(std::move(*order));
  if (!set.labels.empty()) {
    auto order = ambiguous_order(params, std::vector<std::string_view>(set.class_names.begin(), set.class_names.end()));
    source.labels =
        std::make_shared<const Labels>(Labels{std::move(set.labels), std::move(set.class_names), std::move(order)});
  }
  const InputNorm norm(params);
  const auto open = [=, errors = SourceErrors(params)](const SamplePart& part) {
    return errors.around([&] {
      return [player = std::make_shared<EventPlayer>(recordings, source, norm, part)](auto frames) {
        for (const auto& [step, out] : frames) player->read(step, out);
      };
    });
  };
  source.open = open;
  if (binning.binary) source.spike_height = norm.spike_height();
  if (source.spike_height) source.open_spikes = [open](const SamplePart& part, float /*height*/) { return open(part); };
  return showing(source);
}

}  // namespace

void add_events_layer(Registry& registry) {
  const Keys own{
      Key::text("source",
                "Records with x, y, t and p, N-MNIST or AEDAT 3.1. The folders in a folder are classes, and supply the "
                "labels.",
                "a .npy, .bin or .aedat file, or a folder"),
      Key::integer("bin_width", "The time that a frame covers, in the unit of the files: mostly microseconds.", 1,
                   std::numeric_limits<Index>::max()),
      Key::custom("origin", "Where frame 0 starts. first is each recording's earliest event.", "a whole time, or first",
                  {"first"})
          .fallback("first"),
      Key::integer("frames", "The frames of each sample. A shorter recording ends with empty ones.", 1,
                   Binning::most_frames)
          .optional("those of the longest recording"),
      Key::boolean("trim", "Leaves out events before the origin and after the last frame, which are otherwise errors.")
          .fallback("false"),
      Key::boolean("binary", "A neuron shows 1 for any number of events.").fallback("false"),
      order_key()};
  registry.layers.add({"events",
                       "An input of event-camera recordings, counted into frames. The shape is the sensor's [height, "
                       "width, 2], with off before on; 1 feature merges them.",
                       own + source_keys(), build_events});
}

}  // namespace gsyn
