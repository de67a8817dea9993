#include <fmt/core.h>

#include "core/text.hpp"
#include "files/formats/npz_array.hpp"
#include "types/inputs/array_reader.hpp"
#include "types/inputs/folder_keys.hpp"
#include "types/inputs/inputs.hpp"
#include "types/inputs/recordings.hpp"
#include "types/inputs/spike_scan.hpp"

namespace gsyn {
namespace {

// The shape behind the first `leading` axes, with a trailing 1 restored.
std::vector<Index> frame_shape(const std::vector<Index>& found, std::size_t leading, const Shape& shape) {
  if (found.size() < leading) return {};
  std::vector<Index> frame(found.begin() + static_cast<Index>(leading), found.end());
  if (std::ssize(frame) == shape.rank) frame.push_back(1);
  return frame;
}

// A .pvp frame always has y and x. A layer with other axes takes it if they differ only by leading extents of 1.
std::vector<Index> with_rank_of(const Shape& shape, const std::vector<Index>& pvp) {
  if (shape.space != Spatial{1, pvp[1], pvp[2]} || shape.features != pvp[3]) return pvp;
  std::vector<Index> fitted = shape.extents();
  fitted.insert(fitted.begin(), pvp[0]);
  return fitted;
}

bool has_features_first(const Params& params) { return params.has("features") && params.text("features") == "first"; }

// Extents of 1 change no value's place. Nor do more axes than a layer can have, which are then all features.
bool is_alike(std::vector<Index> frame, std::vector<Index> wanted) {
  for (; frame.size() > spatial_axes + 1; frame.erase(frame.begin())) frame[1] *= frame[0];
  std::erase(frame, 1);
  std::erase(wanted, 1);
  return frame == wanted;
}

void check_features_first(const Params& params, const std::filesystem::path& path, const std::vector<Index>& found,
                          const Shape& shape) {
  if (is_pvp(path)) params.fail("features", "a .pvp file has them last");
  const Index leading = params.boolean("sequence") ? 2 : 1;
  const std::vector<Index> wanted = shape.features_first();
  const auto fits_behind = [&](Index axes) {
    return std::ssize(found) >= axes && is_alike({found.begin() + axes, found.end()}, wanted);
  };
  // In [samples, 1, height, width], the 1 is an image's channel, and no count of frames.
  const bool lacks_frames = leading == 2 && fits_behind(1) && found.size() < wanted.size() + 2;
  if (fits_behind(leading) && !lacks_frames) return;
  params.fail("source",
              fmt::format("{} has shape {}, expected [samples, {}{}{}", quote(path.string()), format_list(found),
                          leading == 2 ? "frames, " : "", format_list(wanted).substr(1),
                          lacks_frames ? "; for still samples, set sequence: false and their steps as hold" : ""));
}

std::vector<Index> checked_shape(const Params& params, const std::filesystem::path& path, const Shape& shape) {
  std::vector<Index> found = params.about("source", [&] { return SampleFile(path).shape(); });
  const std::vector<Index> wanted = shape.extents();
  const bool sequence = params.boolean("sequence");
  if (is_pvp(path)) {
    if (sequence) params.fail("sequence", "a .pvp file has no axis for it: each of its frames is a sample");
    found = with_rank_of(shape, found);
  }
  if (has_features_first(params)) {
    check_features_first(params, path, found, shape);
  } else if (const std::vector<Index> frame = frame_shape(found, sequence ? 2 : 1, shape); frame != wanted) {
    std::string hint;
    if (std::is_permutation(frame.begin(), frame.end(), wanted.begin(), wanted.end()))
      hint = "; features come last, unless you set features: first";
    if (frame_shape(found, 2, shape) == wanted) hint = "; if the second axis is time, set sequence: true";
    if (sequence ? frame_shape(found, 1, shape) == wanted : found == wanted)
      hint = "; a single sample needs a leading axis of 1";
    if (is_pvp(path)) hint = "; a .pvp file is read as [frames, ny, nx, nf]";
    params.fail("source", fmt::format("{} has shape {}, expected [samples, {}{}{}", quote(path.string()),
                                      format_list(found), sequence ? "frames, " : "", shape.text().substr(1), hint));
  }
  if (found[0] == 0 || (sequence && found[1] == 0)) {
    params.fail("source", fmt::format("{} has no {}; expected at least one", quote(path.string()),
                                      found[0] == 0 ? "samples" : "frames"));
  }
  return found;
}

std::optional<Index> stated_fed_steps(const Params& params) {
  if (!params.has("fed_steps") || params.text("fed_steps") == "unknown") return std::nullopt;
  return params.integer_in("fed_steps", params.value("fed_steps"), 1, most_steps);
}

Index fed_sample_steps(const Params& params) {
  const Index hold = params.integer("hold");
  const std::optional<Index> stated = stated_fed_steps(params);
  if (!stated && (params.boolean("sequence") || (params.has("fed_steps") && hold == 1)))
    params.fail("fed_steps", "this input is fed, so no source says how long a sample is; give its steps with this key");
  if (stated.value_or(hold) % hold != 0)
    params.fail("fed_steps", fmt::format("found {}, expected a multiple of the hold of {}", *stated, hold));
  return stated.value_or(hold);
}

bool is_binary(const Params& params) { return params.has("binary") && params.boolean("binary"); }

std::optional<float> fed_spike_height(const Params& params) {
  if (!is_binary(params)) return std::nullopt;
  const std::optional<float> height = as_spike_height(params.single("scale"));
  if (!height)
    params.fail("scale", fmt::format("found {}, expected a positive height for the spikes of a binary input",
                                     params.text("scale")));
  return height;
}

Dynamics build_fed_input(const Params& params, const Shape& shape, const Model& model) {
  if (!model.embedded)
    params.fail("source",
                "this key is missing; expected a .npy or .pvp file, unless a program embeds gsyn and feeds the layer");
  for (const char* key : {"normalise", "samples", "shuffle", "epochs", "order"}) {
    if (params.has(key) && params.text(key) != params.find_key(key)->default_text)
      params.fail(key, "it is for an input with a source, and this one is fed");
  }
  if (has_features_first(params) && shape.rank > 0)
    params.fail("features", fmt::format("a fed input takes [batch, {} with the features last; remove this key",
                                        shape.text().substr(1)));
  const Index batch = model.simulation.batch;
  const Index steps = fed_sample_steps(params);
  // More than any run shows, and few enough to count.
  const Index samples = std::min(most_steps / steps + 1, std::numeric_limits<Index>::max() / 4 / batch) * batch;
  return showing({.stream = {{samples, batch, steps}, samples},
                  .frame_steps = params.integer("hold"),
                  .fed_scale = params.single("scale"),
                  .spike_height = fed_spike_height(params)});
}

// Any other archive is refused as an array.
bool has_frame_files(const std::filesystem::path& path) {
  if (std::error_code unreadable; std::filesystem::is_directory(path, unreadable)) return true;
  return extension_of(path) == ".npz" && std::ranges::count(NpzArray::names_in(InputFile(path)), "frames") > 0;
}

Dynamics build_frame_files(Params& params, const Shape& shape, const Model& model) {
  if (!params.boolean("sequence")) {
    params.fail("source",
                "a folder or a .npz file needs sequence: true and SpikingJelly's frames; images and events "
                "have layer types of their own");
  }
  if (params.has("features") && !has_features_first(params)) params.fail("features", ".npz frames have them first");
  // A process that is forked can go on with an input layer.
  return show_recordings(params, {.binning = binning_for(params, shape), .are_frames = true, .reads_ahead = false},
                         model);
}

Dynamics build_input(Params& params, const Layer& layer, const Model& model) {
  if (!params.has("source")) return build_fed_input(params, layer.shape, model);
  stated_fed_steps(params);  // refuses a bad value now, and not once the source is gone
  if (is_binary(params))
    params.fail("binary", "it is for an input that is fed; gsyn sees by itself whether a source has only spikes");
  const std::filesystem::path path = params.file("source");
  if (params.about("source", [&] { return has_frame_files(path); }))
    return build_frame_files(params, layer.shape, model);
  if (params.has("order")) params.fail("order", "this key is for a source that is a folder");
  const std::vector<Index> found = checked_shape(params, path, layer.shape);
  Source source = read_source(params, found[0], params.boolean("sequence") ? found[1] : 1, model);
  const ArraySource array{
      path, source.stream, source.frame_steps, layer.shape, has_features_first(params), InputNorm(params)};
  const SourceErrors errors(params);
  source.open = [=](const SamplePart& part) { return errors.around([&] { return array_value_reader(array, part); }); };
  source.open_spikes = [=](const SamplePart& part, float height) {
    return errors.around([&] { return array_spike_reader(array, part, height); });
  };
  source.find_spike_height = std::bind_front(scan_for_spike_height, array);
  return showing(source);
}

}  // namespace

void add_input_layer(Registry& registry) {
  const Keys own{
      Key::text("source",
                "The samples, as an array [samples, …shape] that is read as the run goes on. A last extent of 1 may be "
                "missing. In a .pvp file of activity, each frame is a sample. A .npz file of SpikingJelly's frames is "
                "one sequence, and a folder of such files is a data set.",
                "a .npy, .pvp or IDX file, or .npz frames")
          .optional("a program that embeds gsyn feeds the layer"),
      Key::boolean("sequence",
                   "Each sample is a sequence of frames, which are shown in turn. The source is then [samples, frames, "
                   "…shape].")
          .fallback("false"),
      Key::choice("features",
                  "Whether the source has the axis of the features last, as in [height, width, features], or first, as "
                  "PyTorch has it.",
                  {"last", "first"})
          .optional("last"),
      Key::custom("fed_steps",
                  "The number of steps in a sample, for a layer that a program feeds. The value unknown marks a model "
                  "whose samples' length must still be given, by this key or by hold.",
                  "a whole number from 1, or unknown", {"unknown"})
          .optional("hold"),
      Key::boolean(
          "binary",
          "A program feeds this layer spikes, which gsyn stores as bits. Feeding any value but 0 and 1 is then "
          "an error.")
          .optional("false"),
      order_key()};
  registry.layers.add({"input",
                       "An input that shows the samples of an array, a batch at a time. In round r, batch element b "
                       "gets sample r · batch + b.",
                       own + source_keys(), build_input});
}

}  // namespace gsyn
