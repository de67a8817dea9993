#include "runtime/checkpoint/start_weights.hpp"

#include <fmt/core.h>

#include <cmath>

#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "runtime/checkpoint/checksum.hpp"
#include "runtime/engine/state.hpp"
#include "runtime/ranks/on_root.hpp"

namespace gsyn {
namespace {

void require_same_wiring(const SavedWeights& source, const WantedWeights& wanted) {
  const std::string there = wanted.wiring.empty() ? "" : source.wiring_of(wanted);
  if (there.empty() || there == wanted.wiring) return;
  throw InputError(fmt::format(
      "connection {} joins other neurons there than here. Keep its seed and its rule, or give its key synapses the "
      "file of a synapses probe",
      quote(wanted.connection)));
}

}  // namespace

std::string wiring_checksum(const Connection& c) {
  const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses;
  return listed && c.lowered.weights ? listed->wiring->checksum() : "";
}

StartWeights::StartWeights(Model& model) {
  const Value* key = model.resolved.find("simulation")->find("weights_from");
  if (key == nullptr) return;
  key_ = *key;
  const auto want = [this](WantedWeights wanted, Weights& weights) {
    weights.drawn.reset();
    weights.open = [source = source_, wanted, own = weights.open] {
      return source->value().has(wanted) ? source->value().open(wanted) : own();
    };
    wanted_.push_back(std::move(wanted));
  };
  for (Connection& c : model.connections) {
    const std::vector<std::string> keys = c.array_keys();
    for (auto own_key = keys.begin(); const auto& [name, weights] : named_weights(c)) {
      WantedWeights wanted{name, weights->shape, c.location, c.declared_name(), weights->shape.stored};
      wanted.file_name = c.declared_name() + "." + *own_key++ + ".npy";
      if (c.lowered.weights && weights == &*c.lowered.weights) {
        wanted.file_shape = c.stored_shape();
        wanted.set = c.set;
        wanted.wiring = wiring_checksum(c);
      }
      want(std::move(wanted), *weights);
    }
  }
  for (Layer& layer : model.layers) {
    layers_.insert(layer.name);
    if (!layer.dynamics.trained) continue;
    for (TrainedParameters::Parameter& each : layer.dynamics.trained->parameters) {
      const WeightShape& shape = each.values.shape;
      want({"layers/" + layer.name + "/parameters/" + each.name, shape, layer.location, layer.name, shape.stored, 0, "",
            layer.name + "." + each.name + ".npy"},
           each.values);
    }
  }
  std::ranges::sort(wanted_, {}, &WantedWeights::name);
}

std::vector<std::string> StartWeights::find(Group& ranks) {
  std::vector<std::string> warnings;
  if (!key_) return warnings;
  source_->emplace(on_root(ranks, [&] {
    return with_location(key_->location, "simulation: weights_from", [&] {
      std::string found = SavedWeights::find(key_->text, wanted_, warnings);
      const SavedWeights source(found);
      if (std::ranges::none_of(wanted_, std::bind_front(&SavedWeights::has, &source)))
        throw InputError(quote(source.origin().string()) + " has no weights of a connection that this model has");
      for (const WantedWeights& wanted : wanted_) {
        if (source.has(wanted)) {
          require_same_wiring(source, wanted);
          continue;
        }
        warnings.push_back(wanted.location.prefix(
            fmt::format("weights_from has no {}, so that comes from the connection's own key", quote(wanted.name))));
      }
      for (const std::string& name : source.trained_parameters()) {
        if (!layers_.contains(name.substr(0, name.rfind('.'))) ||
            std::ranges::count(wanted_, name + ".npy", &WantedWeights::file_name) > 0)
          continue;
        throw InputError(
            fmt::format("those weights were trained together with {}, which only a training of that parameter takes "
                        "from there; use the "
                        "file model.yaml of that training, which has both",
                        quote(name)));
      }
      checksum_ = checksum_of(source);
      return found;
    });
  }));
  found_ = source_->value().origin();
  return warnings;
}

void StartWeights::resume_from(const std::filesystem::path& own_checkpoint) {
  if (!key_) return;
  const Hdf5File& file = source_->emplace(own_checkpoint.string()).checkpoint();
  found_ = file.text("weights_from");
  checksum_ = file.optional_text("weights_from_checksum");
}

void StartWeights::describe(Hdf5File& checkpoint) const {
  if (key_) checkpoint.add_text("weights_from", found_.string());
  if (!checksum_.empty()) checkpoint.add_text("weights_from_checksum", checksum_);
}

std::vector<std::filesystem::path> StartWeights::files() const {
  return *source_ ? source_->value().files() : std::vector<std::filesystem::path>();
}

bool StartWeights::differs_from(const std::string& earlier_checksum) const {
  if (std::error_code gone; !key_ || !std::filesystem::exists(key_->text, gone)) return false;
  try {
    std::vector<std::string> warnings;
    return checksum_of(SavedWeights(SavedWeights::find(key_->text, wanted_, warnings))) != earlier_checksum;
  } catch (const InputError&) {
    // It could be used when the checksum was taken.
    return true;
  }
}

// It also checks the shapes and the values.
std::string StartWeights::checksum_of(const SavedWeights& source) const {
  constexpr Index values_at_once = Index{1} << 20;
  unsigned long sum = 0;
  std::vector<float> values;
  for (const WantedWeights& wanted : wanted_) {
    if (!source.has(wanted)) continue;
    const RowReader read = source.open(wanted);
    const Index length = std::max<Index>(wanted.shape.row_length(), 1);
    const Index rows_at_once = ceil_div(values_at_once, length);
    for (Index first = 0; first < wanted.shape.rows(); first += rows_at_once) {
      const Index count = std::min(rows_at_once, wanted.shape.rows() - first);
      values.resize(count * wanted.shape.row_length());
      read(first, count, values.data());
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
        throw InputError(quote(wanted.name) + " has values there that are not finite");
      sum = gsyn::checksum(std::as_bytes(std::span(values)), sum);
    }
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace gsyn
