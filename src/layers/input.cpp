#include <fmt/core.h>

#include "core/text.hpp"
#include "formats/npy_reader.hpp"
#include "layers/layers.hpp"
#include "neurons/neurons.hpp"

namespace gsyn {
namespace {

Index count_samples(const Params& params, const std::filesystem::path& path, const Shape& shape) {
  const std::vector<Index> found = params.about("source", [&] { return NpyReader(path).shape(); });
  const std::vector<Index> wanted = shape.extents();
  std::vector<Index> sample(found.begin() + (found.empty() ? 0 : 1), found.end());
  if (sample.size() + 1 == wanted.size()) sample.push_back(1);
  if (found.empty() || sample != wanted) {
    std::string hint;
    if (std::is_permutation(sample.begin(), sample.end(), wanted.begin(), wanted.end())) hint = "; features come last";
    if (found == wanted) hint = "; a single sample needs a leading axis of 1";
    params.fail("source", fmt::format("{} has shape {}, expected [samples, {}{}", quote(path.string()),
                                      format_list(found), shape.text().substr(1), hint));
  }
  if (found[0] == 0)
    params.fail("source", fmt::format("{} has no samples; expected at least one", quote(path.string())));
  return found[0];
}

Dynamics build(Params& params, const Layer& layer, const Simulation& simulation) {
  const std::filesystem::path path = params.file("source");
  const SampleSchedule schedule{count_samples(params, path, layer.shape), simulation.batch, params.integer("hold")};
  const std::string too_large =
      fmt::format("{}: source: {} has a value that is too large for float32 once it is scaled", params.subject(),
                  quote(path.string()));
  const auto open = [path, too_large, place = params.place("source"), scale = params.number("scale")]() -> RowReader {
    return [=, reader = std::make_shared<NpyReader>(path, scale)](Index first, Index count, float* out) {
      reader->read_rows(first, count, out);
      if (reader->overflowed()) throw InputError(place, too_large);
    };
  };
  return {.update = Update<InputNeuron>{}, .channels = {}, .source = Source{schedule, open}};
}

}  // namespace

void add_input_layer(Registry& registry) {
  registry.layers.add(
      {"input",
       "Shows the samples of a file in turn. Batch element b of round r gets sample r · batch + b.",
       {Key::text("source", "[samples, …shape]; a trailing 1 may be missing. It is streamed.", "a .npy file"),
        Key::number("scale", "Multiplies every value.").fallback("1"),
        Key::integer("hold", "Steps for which each sample is shown.", 1).fallback("1")},
       build});
}

}  // namespace gsyn
