#include "checkpoint/start_weights.hpp"

#include <fmt/core.h>

#include "checkpoint/series.hpp"
#include "core/text.hpp"
#include "engine/state.hpp"
#include "ranks/on_root.hpp"

namespace gsyn {
namespace {

std::string find_checkpoint(const std::filesystem::path& given, std::vector<std::string>& warnings) {
  if (!std::filesystem::is_directory(given)) {
    if (!is_intact_checkpoint(given)) throw InputError(quote(given.string()) + " is damaged, or no checkpoint");
    return given.string();
  }
  const bool is_series = !std::filesystem::exists(CheckpointSeries(given).folder());
  const CheckpointSeries::Search search =
      CheckpointSeries(is_series ? (given / "").parent_path().parent_path() : given).newest_good();
  if (!search.good || (is_series && !std::filesystem::equivalent(search.good->parent_path(), given)))
    throw InputError(quote(given.string()) +
                     " has no intact checkpoint; a run leaves one if it has the section 'checkpoint'");
  for (const std::filesystem::path& damaged : search.damaged)
    warnings.push_back(quote(damaged.string()) + " is damaged, so the weights come from an older checkpoint");
  return search.good->string();
}

RowReader rows_in(const Hdf5File& file, const std::string& name, const WeightShape& shape) {
  return [&file, name, axes = shape.fine, length = shape.row_length()](Index first, Index count, float* out) {
    for_each_slab(axes, first * length, (first + count) * length,
                  [&](const Box& slab, Index /*first*/) { out = std::ranges::copy(file.read(name, slab), out).out; });
  };
}

}  // namespace

StartWeights::StartWeights(Model& model) {
  const Value* key = model.resolved.find("simulation")->find("weights_from");
  if (key == nullptr) return;
  key_ = *key;
  for (Connection& c : model.connections) {
    for (const auto& [name, weights] : named_weights(c)) {
      wanted_.push_back({name, weights->shape.fine, c.place});
      weights->open = [file = file_, path = name, own = *weights] {
        return file->value().shape_of(path) ? rows_in(file->value(), path, own.shape) : own.open();
      };
    }
  }
}

std::vector<std::string> StartWeights::find(Group& ranks) {
  std::vector<std::string> warnings;
  if (!key_) return warnings;
  found_ = on_root(ranks, [&] {
    return blame(key_->place, "simulation: weights_from", [&] {
      std::string path = find_checkpoint(key_->text, warnings);
      check(path, warnings);
      return path;
    });
  });
  file_->emplace(found_, Hdf5File::Mode::read);
  return warnings;
}

void StartWeights::resume_from(const std::filesystem::path& own_checkpoint) {
  if (key_) found_ = file_->emplace(own_checkpoint, Hdf5File::Mode::read).text("weights_from");
}

void StartWeights::describe(Hdf5File& checkpoint) const {
  if (key_) checkpoint.add_text("weights_from", found_.string());
}

void StartWeights::check(const std::string& path, std::vector<std::string>& warnings) const {
  const Hdf5File file(path, Hdf5File::Mode::read);
  bool has_any = false;
  for (const auto& [name, shape, place] : wanted_) {
    const std::optional<Extents> found = file.shape_of(name);
    has_any |= found.has_value();
    if (!found) {
      warnings.push_back(place.prefix(
          fmt::format("weights_from has no {}, so that comes from the connection's own key", quote(name))));
    } else if (*found != shape) {
      throw InputError(
          fmt::format("{} has shape {} there, and {} here", quote(name), format_list(*found), format_list(shape)));
    }
  }
  if (!has_any) throw InputError(quote(path) + " has no weights of a connection that this model has");
}

}  // namespace gsyn
