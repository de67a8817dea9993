#include "checkpoint/arrays.hpp"

#include <fmt/core.h>

#include "checkpoint/series.hpp"
#include "core/text.hpp"
#include "ranks/collector.hpp"
#include "ranks/on_root.hpp"

namespace gsyn {
namespace {

Hdf5File::Type type_of(const StateArray& array) {
  return array.of_integers ? Hdf5File::Type::int32 : Hdf5File::Type::float32;
}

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

}  // namespace

FixedWeights fixed_weights_of(const Model& model) {
  FixedWeights fixed;
  for (const Connection& c : model.connections) {
    for (const auto& [name, weights] : named_weights(c)) {
      if (!weights->adapts) fixed.emplace_back(name, *weights);
    }
  }
  return fixed;
}

void save_arrays(Hdf5File* file, const std::vector<StateArray>& arrays, Group& ranks) {
  for (const StateArray& array : arrays) {
    if (file != nullptr) file->add_array(array.name, array.portion.whole, type_of(array));
    Collector(ranks, array.portion)
        .stream(array.portion.speaks ? array.read() : std::vector<float>(),
                [&](const Slab& slab) { file->write(array.name, slab.box, slab.values, type_of(array)); });
  }
}

void save_weights(Hdf5File& file, const FixedWeights& all) {
  for (const auto& [name, weights] : all) {
    file.add_array(name, weights.shape.fine);
    WeightStream stream(weights);
    for_each_slab(weights.shape.fine, [&, &path = name](const Box& slab, Index first) {
      std::vector<float> values(slab.count());
      stream.read(first, slab.count(), values.data());
      file.write(path, slab, values);
    });
  }
}

void restore_arrays(const Hdf5File& file, const std::vector<StateArray>& arrays, bool same_split) {
  for (const StateArray& array : arrays) {
    const std::optional<Extents> found = file.shape_of(array.name);
    Extents wanted = array.portion.whole;
    if (array.has_terms && found && !found->empty()) wanted[0] = found->front();
    if (found != wanted)
      throw InputError(
          fmt::format("the checkpoint has no array {} of shape {}", quote(array.name), format_list(wanted)));
    Box box = array.portion.box;
    if (!array.has_terms || same_split) {
      array.write(file.read(array.name, box, type_of(array)));
      continue;
    }
    std::vector<float> sum(box.count());
    const Index terms = box.origin[0] == 0 ? wanted[0] : 0;
    for (box.origin[0] = 0; box.origin[0] < terms; ++box.origin[0])
      std::ranges::transform(sum, file.read(array.name, box), sum.begin(), std::plus());
    array.write(sum);
  }
}

void take_weights_from_checkpoint(Model& model, Group& ranks) {
  Value* key = model.resolved.find("simulation")->find("weights_from");
  if (key == nullptr) return;
  blame(key->place, "simulation: weights_from", [&] {
    const std::string path = on_root(ranks, [&] { return find_checkpoint(key->text, model.scope.warnings); });
    model.scope.files.emplace_back(key->text = path);
    const auto file = std::make_shared<const Hdf5File>(path, Hdf5File::Mode::read);
    bool took_any = false;
    for (Connection& c : model.connections) {
      for (const auto& [name, weights] : named_weights(c)) {
        const std::optional<Extents> found = file->shape_of(name);
        if (!found) {
          model.scope.warnings.push_back(c.place.prefix(
              fmt::format("weights_from has no {}, so that comes from the connection's own key", quote(name))));
          continue;
        }
        if (*found != weights->shape.fine)
          throw InputError(fmt::format("{} has shape {} there, and {} here", quote(name), format_list(*found),
                                       format_list(weights->shape.fine)));
        weights->open = [file, own = name, shape = weights->shape] {
          return Weights::of(shape, file->read(own, Box::all_of(shape.fine))).open();
        };
        took_any = true;
      }
    }
    if (!took_any) throw InputError(quote(path) + " has no weights of a connection that this model has");
  });
}

}  // namespace gsyn
