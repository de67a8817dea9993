#include "interfaces/jobs/saved_phases.hpp"

#include "results/output/run_record.hpp"
#include "runtime/checkpoint/series.hpp"

namespace gsyn {

bool ran_in_file_order(const std::filesystem::path& folder, const Value& params, const Model& model) {
  if (CheckpointSeries(folder).files().empty()) return false;
  const Value saved = resolved_in(folder);
  const auto phase_in = [](const Value& tree, const std::string& name) -> std::optional<Index> {
    const Entry* layers = tree.entry("layers");
    const Entry* layer = layers != nullptr ? layers->value.entry(name) : nullptr;
    const Entry* phase = layer != nullptr ? layer->value.entry("phase") : nullptr;
    return phase != nullptr ? phase->value.integer() : std::nullopt;
  };
  bool differs = false;
  const std::vector<Entry>& layers = params.entry("layers")->value.entries;
  for (Index position = 0; position < std::ssize(layers); ++position) {
    const std::string& name = layers[position].key;
    if (layers[position].value.entry("phase") != nullptr) continue;
    if (phase_in(saved, name) != position) return false;
    differs = differs || phase_in(model.resolved, name) != position;
  }
  return differs;
}

Value in_file_order(Value params) {
  Index position = 0;
  for (Entry& layer : params.find("layers")->entries) {
    if (layer.value.entry("phase") == nullptr) layer.value.set("phase", Value::scalar(std::to_string(position)));
    ++position;
  }
  return params;
}

}  // namespace gsyn
