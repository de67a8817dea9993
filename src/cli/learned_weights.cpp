#include "cli/learned_weights.hpp"

#include <cmath>

#include "core/text.hpp"
#include "formats/npy_header.hpp"

namespace gsyn {
namespace {

std::string file_of(const Connection& c) { return c.declared_name() + ".weights.npy"; }

}  // namespace

std::vector<PlannedFile> learned_weight_files(const Model& model) {
  std::vector<PlannedFile> files;
  for (const Connection& c : model.connections) {
    if (c.learning && c.set == 0)
      files.push_back({file_of(c), static_cast<double>(c.sets * c.wiring.weights->shape.layout.bytes())});
  }
  return files;
}

void save_learned_weights(const Model& model, const Executor& executor, const CreateFile& create) {
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    if (!c.learning || c.set > 0) continue;
    std::vector<std::vector<float>> sets;
    for (Index set = 0; set < c.sets; ++set) {
      sets.push_back(c.wiring.weights->shape.as_stored(executor.weights_of(i + set)));
      if (!std::ranges::all_of(sets.back(), [](float weight) { return std::isfinite(weight); }))
        throw std::runtime_error("the weights of connection " + quote(c.declared_name()) +
                                 " are no longer finite. Lower its rate, or bound them");
    }
    OutputFile file = create(file_of(c));
    file.append(format_npy_header(c.stored_shape(), "f4"));
    for (const std::vector<float>& values : sets) file.append(std::as_bytes(std::span(values)));
    file.close();
  }
}

}  // namespace gsyn
