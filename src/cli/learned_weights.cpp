#include "cli/learned_weights.hpp"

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
    OutputFile file = create(file_of(c));
    file.append(format_npy_header(c.stored_shape(), "f4"));
    for (Index set = 0; set < c.sets; ++set) {
      const std::vector<float> values = c.wiring.weights->shape.as_stored(executor.weights_of(i + set));
      file.append(std::as_bytes(std::span(values)));
    }
    file.close();
  }
}

}  // namespace gsyn
