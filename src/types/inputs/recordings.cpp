#include "types/inputs/recordings.hpp"

#include <fmt/core.h>

#include <atomic>

#include "core/text.hpp"
#include "files/events/data_set.hpp"
#include "files/events/heidelberg.hpp"
#include "files/events/npz_frames.hpp"
#include "files/events/readers.hpp"
#include "types/inputs/decoding_ahead.hpp"
#include "types/inputs/event_player.hpp"
#include "types/inputs/folder_keys.hpp"

namespace gsyn {
namespace {

// What the files tell of their samples.
struct Listing {
  Index samples = 0;
  Labels labels{};
  std::optional<AmbiguousOrder> order{};
};

Listing list_one_file(Params& params, const std::filesystem::path& path, Recordings& recordings) {
  for (const char* key : {"order", "labels_from"}) {
    if (params.has(key)) params.fail(key, "this key is for a folder, and an HDF5 file has its own order and labels");
  }
  recordings.files = params.add_files("source", {path});
  const auto& file = recordings.in_one_file =
      params.about("source", [&] { return std::make_shared<const HeidelbergFile>(path, recordings.layout); });
  return {file->samples(), {file->labels(), file->class_names()}};
}

Listing list_own_files(Params& params, const std::filesystem::path& path, Recordings& recordings) {
  EventDataSet set = params.about("source", [&] { return list_recordings(path, read_order(params)); });
  warn_of_skipped(params, set.skipped);
  Labels labels =
      read_labels(params, set.paths, path, set.is_tonic_gestures ? LabelSource::file_names : LabelSource::folders);
  if (set.is_tonic_gestures) {
    if (!params.has("columns")) recordings.layout.columns = "xypt";
    if (!params.has("time_unit")) recordings.layout.microseconds = 1000;
  }
  const Index samples = std::ssize(set.paths);
  recordings.files = params.add_files("source", std::move(set.paths));
  return {samples, std::move(labels), ambiguous_order(params, recordings.files->paths())};
}

void require_frame_files(const Params& params, const Recordings& recordings) {
  for (const std::filesystem::path& path : recordings.files->paths()) {
    if (extension_of(path) == ".npz") continue;
    if (params.find_key("bin_width") == nullptr)
      params.fail("source", quote(path.string()) + " is no .npz file of frames; events need a layer of type events");
    params.fail("bin_width", "this key is missing; expected the time that a frame covers, or else frames and split_by");
  }
}

// It reads every recording that is shown, and so also finds their faults before the run. The first of those is thrown.
std::vector<Index> frames_of_each(const Recordings& recordings, const SampleStream& shown) {
  std::vector<Index> frames(shown.schedule.samples);
  std::vector<std::exception_ptr> faults(frames.size());
  std::atomic<Index> next = 0;
  const auto take_recordings = [&] {
    for (Index i = next++; i < std::ssize(frames); i = next++) {
      try {
        frames[i] = recordings.bin(shown.first + i).frames();
      } catch (...) {
        faults[i] = std::current_exception();
        next = std::ssize(frames);
      }
    }
  };
  // Not OpenMP's threads, which would stay although the run may be given fewer.
  constexpr Index most_threads = 8;
  std::vector<std::future<void>> others;
  for (Index i = 1; i < std::min({decoding_threads(), most_threads, std::ssize(frames)}); ++i)
    others.push_back(std::async(take_recordings));
  take_recordings();
  for (std::future<void>& other : others) other.get();
  for (const std::exception_ptr& fault : faults) {
    if (fault) std::rethrow_exception(fault);
  }
  return frames;
}

Index frames_of_longest(const Params& params, const Recordings& recordings, const SampleStream& shown) {
  const std::vector<Index> frames = params.about("source", [&] { return frames_of_each(recordings, shown); });
  if (const auto empty = std::ranges::find(frames, 0); empty != frames.end()) {
    params.warn("source",
                fmt::format("{} of the {} recordings have no event to show, such as {}", std::ranges::count(frames, 0),
                            frames.size(), recordings.name_of(shown.first + (empty - frames.begin()))));
  }
  const Index longest = std::ranges::max(frames);
  constexpr Index suspiciously_many = Index{1} << 22;
  if (longest > suspiciously_many)
    params.warn("bin_width",
                fmt::format("a recording lasts {} frames; look at the unit of its times, or for a stray one", longest));
  return std::max<Index>(longest, 1);
}

}  // namespace

std::string Recordings::name_of(Index sample) const {
  return in_one_file ? in_one_file->name_of(sample) : quote(files->paths()[sample].string());
}

BinnedEvents Recordings::bin(Index sample) const {
  if (in_one_file) {
    const std::vector<CameraEvent> events = in_one_file->read(sample);
    files->require_unchanged(0);
    return {[&events](const EventVisitor& visit) { visit(events); }, binning, name_of(sample)};
  }
  const std::filesystem::path& path = files->paths()[sample];
  if (are_frames) {
    BinnedEvents frames = read_npz_frames(InputFile(path), binning);
    files->require_unchanged(sample);
    return frames;
  }
  const auto read = [&](const EventVisitor& visit) {
    read_events(path, visit, layout);
    files->require_unchanged(sample);
  };
  return {read, binning, name_of(sample)};
}

Binning binning_for(const Params& params, const Shape& shape) {
  if (shape.rank > 2 || (shape.rank > 0 && shape.features > 2)) {
    params.fail("shape", "found " + shape.text() +
                             ", expected the sensor's [height, width, 2], with 1 feature to merge the polarities, or "
                             "[channels] for events without y");
  }
  if (shape.neurons() > Binning::most_cells)
    params.fail("shape", fmt::format("found {} neurons, expected at most {}", shape.neurons(), Binning::most_cells));
  if (shape.rank == 0) return {.width = shape.features, .polarities = 1};
  return {.height = shape.space[1], .width = shape.space[2], .polarities = shape.features};
}

Dynamics show_recordings(Params& params, Recordings recordings, const Model& model) {
  const std::filesystem::path path = params.file("source");
  std::error_code unreadable;
  Listing listing = HeidelbergFile::is_named_so(path) && !std::filesystem::is_directory(path, unreadable)
                        ? list_one_file(params, path, recordings)
                        : list_own_files(params, path, recordings);
  if (recordings.are_frames) require_frame_files(params, recordings);
  std::optional<Index>& frames = recordings.binning.frames;
  if (!frames) {
    frames = frames_of_longest(params, recordings, read_source(params, listing.samples, 1, model).stream);
    if (params.find_key("frames") != nullptr) params.resolve("frames", Value::scalar(std::to_string(*frames)));
  }
  Source source = read_source(params, listing.samples, *frames, model);
  if (listing.order) source.ambiguous_order = std::make_shared<const AmbiguousOrder>(std::move(*listing.order));
  if (!listing.labels.of_sample.empty()) source.labels = std::make_shared<const Labels>(std::move(listing.labels));
  add_event_player(source, std::make_shared<const Recordings>(std::move(recordings)), params);
  return showing(source);
}

}  // namespace gsyn
