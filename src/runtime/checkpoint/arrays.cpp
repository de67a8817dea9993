#include "runtime/checkpoint/arrays.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "runtime/ranks/collector.hpp"

namespace gsyn {
namespace {

Hdf5File::Type type_of(const StateArray& array) {
  return array.of_integers ? Hdf5File::Type::int32 : Hdf5File::Type::float32;
}

std::vector<float> read_own(const Hdf5File& file, const StateArray& array, const Shard& shard) {
  if (!shard.scattered) return file.read(array.name, shard.box, type_of(array));
  std::vector<float> values(shard.box.count());
  Extents rows = shard.box.extent;
  rows.back() = shard.whole.back();
  for_each_slab(rows, [&](Box slab, Index /*first*/) {
    std::ranges::transform(slab.origin, shard.box.origin, slab.origin.begin(), std::plus());
    std::vector<float> all;
    shard.for_each_held(slab, [&](Index at, Index own, Index length) {
      if (all.empty()) all = file.read(array.name, slab, type_of(array));
      std::copy_n(&all[at], length, &values[own]);
    });
  });
  return values;
}

}  // namespace

NamedWeights fixed_weights_of(const Model& model) {
  NamedWeights fixed;
  for (const Connection& c : model.connections) {
    for (const auto& [name, weights] : named_weights(c)) {
      if (!weights->adapts) fixed.emplace(name, *weights);
    }
  }
  return fixed;
}

std::vector<StateArray> arrays_of(const NamedWeights& fixed, std::vector<StateArray> on_device, bool is_root) {
  NamedWeights rest = fixed;
  std::erase_if(on_device, [&rest](const StateArray& array) { return rest.erase(array.name) == 0; });
  // The device has these only in another form, such as folded into one another.
  for (const auto& [name, weights] : rest) {
    const auto all = [is_root, own = weights] {
      std::vector<float> values(is_root ? own.shape.layout.extent.count() : 0);
      if (!values.empty()) own.open()(0, own.shape.rows(), values.data());
      return values;
    };
    StateArray& array = on_device.emplace_back(StateArray{name, Shard::all_of(weights.shape.fine, is_root), all, {}});
    // A file may change during the run.
    if (!weights.drawn) array.read = [values = std::make_shared<std::vector<float>>(all())] { return *values; };
  }
  return on_device;
}

std::exception_ptr save_arrays(Hdf5File* file, const std::vector<StateArray>& arrays, Group& ranks) {
  std::exception_ptr failure;
  const auto attempt = [&](const auto& write) {
    try {
      if (file != nullptr && !failure) write();
    } catch (const std::system_error&) {
      failure = std::current_exception();
    }
  };
  for (const StateArray& array : arrays) {
    attempt([&] { file->add_array(array.name, array.shard.whole, type_of(array)); });
    Collector(ranks, array.shard)
        .stream(array.shard.is_owner ? array.read() : std::vector<float>(), [&](const Slab& slab) {
          attempt([&] { file->write(array.name, slab.box, slab.values, type_of(array)); });
        });
  }
  return failure;
}

std::vector<float> gather_array(const StateArray& array, Group& ranks) {
  std::vector<float> all(ranks.is_root() ? checked_count(array.shard.whole) : 0);
  Collector(ranks, array.shard)
      .stream(array.shard.is_owner ? array.read() : std::vector<float>(),
              [&all](const Slab& slab) { std::ranges::copy(slab.values, all.begin() + slab.first); });
  return all;
}

void restore_arrays(const Hdf5File& file, const std::vector<StateArray>& arrays, bool same_split) {
  for (const StateArray& array : arrays) {
    const std::optional<Extents> found = file.shape_of(array.name);
    if (!found && array.is_optional) continue;
    Extents wanted = array.shard.whole;
    if (array.has_terms && found && !found->empty()) wanted[0] = found->front();
    if (found != wanted)
      throw InputError(
          fmt::format("the checkpoint has no array {} of shape {}", quote(array.name), format_list(wanted)));
    if (!array.has_terms || same_split) {
      array.write(read_own(file, array, array.shard));
      continue;
    }
    Shard term = array.shard;
    std::vector<float> sum(term.box.count());
    const Index terms = term.box.origin[0] == 0 ? wanted[0] : 0;
    for (term.box.origin[0] = 0; term.box.origin[0] < terms; ++term.box.origin[0])
      std::ranges::transform(sum, read_own(file, array, term), sum.begin(), std::plus());
    array.write(sum);
  }
}

}  // namespace gsyn
