#include "interfaces/jobs/learned_patches.hpp"

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "files/params/mapping.hpp"
#include "interfaces/jobs/built_in_types.hpp"
#include "model/build_model.hpp"
#include "results/output/run_record.hpp"

namespace gsyn {
namespace {

std::string connection_name(const std::filesystem::path& npy) { return npy.stem().stem().string(); }

bool is_learned(const std::filesystem::path& npy) { return npy.string().ends_with(weights_ending); }

// The rest of the model may need data or plugins that are gone.
Value connection_alone(const Value& resolved, const std::filesystem::path& npy) {
  const std::string name = connection_name(npy);
  const auto part = [&](const Value& whole, const std::string& key) -> const Value& {
    if (const Entry* entry = whole.entry(key)) return entry->value;
    throw InputError(
        fmt::format("{} does not say how its weights lie, so the {} of its run must be beside it, with a connection "
                    "{}; for activity, give the file another ending",
                    quote(npy.string()), resolved_name, quote(name)));
  };
  const SourceLocation place = SourceLocation::named(npy.string());
  Value connection = part(part(resolved, "connections"), name);
  for (const char* key : {"learn", "normalise", "normalise_patches", "bias", "channel", "route", "release"})
    connection.erase(key);
  connection.set("weights", Value::scalar(npy.filename().string(), place));
  Mapping layers(place);
  for (const char* end : {"pre", "post"}) {
    const Value& shape = part(part(part(resolved, "layers"), part(connection, end).text), "shape");
    layers.add(end, Mapping(place).set("type", "linear").set("shape", shape));
    connection.set(end, Value::scalar(end, place));
  }
  return Mapping(place)
      .set("simulation", Mapping(place).set("steps", 1).set("dt", part(part(resolved, "simulation"), "dt")).value())
      .set("layers", layers.value())
      .set("connections", Mapping(place).set(name, connection).value())
      .value();
}

}  // namespace

LearnedPatches::LearnedPatches(const std::filesystem::path& npy, bool compressed) {
  const std::filesystem::path folder = std::filesystem::absolute(npy).parent_path();
  model = build_model(connection_alone(resolved_in(folder), npy), folder / resolved_name, built_in_types());
  frames =
      with_location(SourceLocation::named(npy.string()), "connection " + quote(model.connections[0].declared_name()),
                    [&] { return WeightFrames::of(model, 0, compressed); });
  if (const auto steps = record_in(folder).value("steps", nlohmann::ordered_json());
      steps.is_number() && is_learned(npy))
    time = steps.get<double>() * model.simulation.dt;
}

bool LearnedPatches::are_in(const std::filesystem::path& npy) {
  if (!npy.string().ends_with(".start.npy")) return is_learned(npy);
  const Value resolved = resolved_in(std::filesystem::absolute(npy).parent_path());
  const Entry* connections = resolved.entry("connections");
  return connections != nullptr && connections->value.entry(connection_name(npy)) != nullptr;
}

void LearnedPatches::append_to(PvpWriter& writer) const {
  frames.append(writer, time, [this](Index set) {
    const Weights& weights = model.connections[set].lowered.weights.value();
    return weights.shape.as_stored(weights.load());
  });
}

}  // namespace gsyn
