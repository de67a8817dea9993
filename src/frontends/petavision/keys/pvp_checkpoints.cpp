// The key checkpoint.pvp, which copies each checkpoint to a folder of .pvp files.

#include <fmt/format.h>
#include <unistd.h>

#include <charconv>

#include "core/text.hpp"
#include "files/params/paths.hpp"
#include "frontends/petavision/keys/listed_folder.hpp"
#include "frontends/petavision/keys/readers.hpp"
#include "frontends/petavision/types/weight_frames.hpp"
#include "model/checkpoint_export.hpp"
#include "model/weight_keys.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn::petavision {
namespace {

using std::filesystem::path;
using Arrays = CheckpointExport::Arrays;

constexpr std::string_view folder_start = "Checkpoint";

Keys folder_keys() {
  return {Key::text("folder", "", "a folder within the output folder"),
          Key::text("elsewhere", "", "a folder").optional("none"), Key::text("output", "", "a folder").optional("none"),
          Key::integer("digits", "", 0, 100).optional("none"),
          Key::custom("files", "", "a mapping from each file's name to what it holds")};
}

Keys file_keys() {
  return {watched_layer_key().optional("none"),
          Key::text("connection", "", "a connection's name").optional("none"),
          Key::text("variable", "", "a variable's name").optional("the activity or the weights"),
          Key::number("scale", "").fallback("1"),
          Key::number("offset", "").fallback("0"),
          Key::boolean("compressed", "").fallback("false")};
}

void write_bytes(OutputFile file, std::string_view bytes) {
  file.append(bytes);
  file.close();
}

class PvpCheckpoints final : public CheckpointExport {
 public:
  PvpCheckpoints(const Params& params, Model& model)
      : folder_(path(params.text("folder")).lexically_normal()),
        keep_(model.checkpointing.keep),
        last_step_(model.simulation.steps),
        dt_(model.simulation.dt),
        inputs_(model.scope.files) {
    if (folder_.empty() || folder_.is_absolute() || *folder_.begin() == "..")
      params.reject("folder", params.value("folder"));
    if (params.has("elsewhere") != params.has("output")) params.fail("elsewhere", "this key and output go together");
    if (params.has("elsewhere")) {
      elsewhere_ = path_of(params.value("elsewhere"), model.scope.folder, PathUse::write);
      usual_output_ = path_of(params.value("output"), model.scope.folder, PathUse::write);
    }
    if (params.has("digits")) digits_ = params.integer("digits");
    includes_start = digits_ && model.simulation.has_initial_step;
    if (!params.value("files").is(Value::Kind::map)) params.reject("files", params.value("files"));
    for (const Entry& entry : params.value("files").entries) {
      const Params own(entry.value, file_keys(), "checkpoint: pvp: " + quote(entry.key), entry.location, model.scope);
      if (entry.key.find_first_of(std::string_view("/\0", 2)) != std::string::npos || entry.key == "timeinfo")
        params.fail("files", quote(entry.key) + " cannot be the name of one");
      if (own.has("layer") == own.has("connection")) own.fail("layer", "expected either this key or connection");
      own.has("layer") ? add_layer(entry.key, own, model) : add_weights(entry.key, own, model);
    }
    add_time();
  }

  std::vector<std::string> check(const path& output, Index steps) const override {
    const path home = home_for(output);
    path parent = home;
    while (!exists(parent)) parent = parent.parent_path();
    if (!is_directory(parent) || access(parent.c_str(), W_OK | X_OK) != 0)
      throw InputError(fmt::format("checkpoints cannot be written to {}, since {} is no folder that may be changed",
                                   quote(home.string()), quote(parent.string())));
    Index later = 0;
    for (const auto& [step, folder] : digits_ ? series_in(home) : Series{{last_step_, home}}) {
      later += step > last_step_ ? 1 : 0;
      if (step > last_step_) continue;
      const ListedFolder listed(folder, output);
      if (std::ranges::any_of(inputs_, [&listed](const path& input) { return listed.lists(input); })) {
        throw InputError(
            fmt::format("the run would replace the checkpoint {}, but reads it; write checkpoints to another folder, "
                        "or use --output",
                        quote(proximate(folder).string())));
      }
      if (steps > 0 && step <= steps) continue;
      if (const std::optional<std::string> objection = listed.objection_to(names())) throw InputError(*objection);
    }
    std::vector<std::string> warnings;
    if (later > 0) {
      warnings.push_back(fmt::format("{} has {} checkpoint{} of another run beyond this run's last step",
                                     quote(home.string()), later, later == 1 ? "" : "s"));
    }
    if (const path copy = folder_at(home, steps);
        steps > 0 && (steps == last_step_ || (digits_ && exists(copy))) && !is_whole(copy, steps)) {
      warnings.push_back(
          fmt::format("{} has no whole copy of the checkpoint after step {}; only a later step can be copied",
                      quote(proximate(copy).string()), steps));
    }
    return warnings;
  }

  path write(const path& output, Index previous, Index step, const Arrays& arrays) const override {
    const path home = home_for(output);
    path folder = folder_at(home, step);
    ListedFolder listed(folder, output);
    listed.claim(names());
    for (const File& file : files_) file.write(OutputFile(folder / file.name), step, arrays);
    listed.seal();
    if (!digits_ || keep_ == std::numeric_limits<int>::max()) return folder;
    Index kept = 0;
    for (const auto& [number, other] : series_in(home)) {
      if (number > step || is_symlink(other)) continue;
      ListedFolder older(other, output);
      // What a kill or an earlier run has left takes no place from this run's.
      const bool counts = older.is_own() && (number == step || number <= previous) && is_whole(other, number);
      if (!counts || ++kept > keep_) older.remove();
    }
    return folder;
  }

 private:
  using Series = std::map<Index, path, std::greater<>>;

  struct File {
    std::string name;
    std::function<void(OutputFile, Index step, const Arrays&)> write;
  };

  // A run that is sent to another output folder leaves the files of the usual one alone.
  path home_for(const path& output) const {
    std::error_code absent;
    const bool is_usual = !elsewhere_.empty() && equivalent(output, usual_output_, absent);
    return absolute(is_usual ? elsewhere_ : output / folder_);
  }

  std::string name_at(Index step) const { return fmt::format("{}{:0{}}", folder_start, step, *digits_); }

  path folder_at(const path& home, Index step) const { return digits_ ? home / name_at(step) : home; }

  std::string time_bytes(Index step) const {
    std::string bytes;
    append_bytes(bytes, static_cast<double>(step) * dt_);
    append_bytes(bytes, std::int64_t{step});
    return bytes;
  }

  bool is_whole(const path& folder, Index step) const {
    const path mark = folder / "timeinfo.bin";
    const std::string bytes = time_bytes(step);
    std::error_code absent;
    return file_size(mark, absent) == bytes.size() && read_text(mark, std::ssize(bytes)) == bytes;
  }

  Series series_in(const path& home) const {
    using Entries = std::filesystem::directory_iterator;
    Series series;
    for (const path& folder : is_directory(home) ? Entries(home) : Entries()) {
      const std::string name = folder.filename().string();
      Index step = 0;
      std::from_chars(name.data() + std::min(name.size(), folder_start.size()), name.data() + name.size(), step);
      if (step >= 0 && name == name_at(step)) series[step] = folder;
    }
    return series;
  }

  std::vector<std::string> names() const { return names_of(files_); }

  std::function<std::vector<float>(const Arrays&)> take(const Params& params, const std::string& name) {
    wanted.insert(name);
    return [name, scale = params.single("scale"), offset = params.single("offset")](const Arrays& arrays) {
      if (!arrays.contains(name))
        throw std::runtime_error("checkpoint: pvp: " + quote(name) + " is folded away; use --no-fusion");
      std::vector<float> values = arrays.at(name);
      for (float& value : values) value = value * scale + offset;
      return values;
    };
  }

  void add_layer(const std::string& name, const Params& params, Model& model) {
    Layer& layer = model.layers[params.lookup("layer", "layer", model.layer_names)];
    const std::string variable = params.has("variable") ? params.text("variable") : "activity";
    const std::optional<Source>& source = layer.dynamics.source;
    if (variable == "next_places" && source && source->next_places) {
      files_.push_back({name + ".bin", [places = source->next_places](OutputFile file, Index step, const Arrays&) {
                          std::string bytes;
                          for (const Index place : places(step)) append_bytes(bytes, static_cast<std::int32_t>(place));
                          write_bytes(std::move(file), bytes);
                        }});
      return;
    }
    if (layer.shape.rank != 2) params.fail("layer", "expected one of [height, width, features]");
    const PvpHeader header{.ny = layer.shape.space[1], .nx = layer.shape.space[2], .nf = layer.shape.features};
    params.about("layer", [&header] { check_pvp_extents(header); });
    if (variable != "activity") params.lookup("variable", "state", Names(layer.dynamics.states));
    layer.read_by_host |= variable == "activity";
    const auto read = take(params, "layers/" + layer.name + (variable == "activity" ? "/" : "/states/") + variable);
    files_.push_back({name + ".pvp", [=, dt = dt_](OutputFile file, Index step, const Arrays& arrays) {
                        PvpWriter writer(std::move(file), header);
                        writer.append_activity(static_cast<double>(step) * dt, read(arrays));
                        writer.close();
                      }});
  }

  void add_weights(const std::string& name, const Params& params, const Model& model) {
    const std::size_t named = read_watched_connection(params, model);
    const WeightFrames frames =
        params.about("connection", [&] { return WeightFrames::of(model, named, params.boolean("compressed")); });
    if (params.has("variable") && !learning_array(model.connections[frames.owner], params.text("variable")))
      params.fail("variable", "the connection's rule keeps no such array for each weight");
    std::vector<std::function<std::vector<float>(const Arrays&)>> sets;
    for (const Connection& c : std::span(model.connections).subspan(frames.owner, frames.header.arbors)) {
      sets.push_back(take(params, "connections/" + c.name +
                                      (params.has("variable") ? "/learning/" + params.text("variable") : "/weights")));
    }
    files_.push_back({name + ".pvp", [=, dt = dt_](OutputFile file, Index step, const Arrays& arrays) {
                        PvpWriter writer(std::move(file), frames.header);
                        frames.append(writer, static_cast<double>(step) * dt,
                                      [&](Index set) { return sets[set](arrays); });
                        writer.close();
                      }});
  }

  // The second marks a checkpoint as complete, so it comes last.
  void add_time() {
    files_.push_back({"timeinfo.txt", [dt = dt_](OutputFile file, Index step, const Arrays&) {
                        write_bytes(std::move(file),
                                    fmt::format("time = {}\ntimestep = {}\n", static_cast<double>(step) * dt, step));
                      }});
    files_.push_back({"timeinfo.bin", [this](OutputFile file, Index step, const Arrays&) {
                        write_bytes(std::move(file), time_bytes(step));
                      }});
  }

  path folder_;
  path elsewhere_;
  path usual_output_;
  std::optional<Index> digits_;
  Index keep_;
  Index last_step_;
  double dt_;
  std::vector<path> inputs_;
  std::vector<File> files_;
};

}  // namespace

void add_pvp_checkpoint_keys(Registry& registry) {
  registry.checkpoint_keys.push_back(Key::custom("pvp",
                                                 "Also writes each checkpoint as a folder of .pvp files. The section "
                                                 "Checkpoints of the PetaVision reference lists the mapping's keys.",
                                                 "a mapping with folder and files")
                                         .optional("none"));
  RuleType& hebbian = registry.rules.named("hebbian");
  hebbian.keys.push_back(
      weights_key(
          "start_kept",
          "With `late`: the term rate · Σ pre · post that the run's first change applies, in the shape of the weights.")
          .optional("0"));
  hebbian.build = [build = hebbian.build](Params& params, const BuildContext& context) {
    Learning learning = build(params, context);
    if (!params.has("start_kept")) return learning;
    const auto kept = std::ranges::find(learning.arrays, "kept", &Learning::Array::name);
    if (kept == learning.arrays.end()) params.fail("start_kept", "this key is only for a rule with late");
    (kept->start = read_like_weights(params, "start_kept", context))->adapts = true;
    return learning;
  };
}

void read_pvp_checkpoints(Model& model) {
  const Entry* section = model.resolved.entry("checkpoint");
  const Entry* entry = section != nullptr ? section->value.entry("pvp") : nullptr;
  if (entry == nullptr) return;
  const Params params(entry->value, folder_keys(), "checkpoint: pvp", entry->value.location, model.scope);
  model.checkpointing.exported = std::make_shared<PvpCheckpoints>(params, model);
}

}  // namespace gsyn::petavision
