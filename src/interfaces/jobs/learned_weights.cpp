#include "interfaces/jobs/learned_weights.hpp"

#include <cmath>

#include "core/text.hpp"
#include "files/formats/npy_header.hpp"
#include "results/output/draft_file.hpp"
#include "runtime/engine/runner.hpp"

namespace gsyn {
namespace {

std::string file_of(const Connection& c) { return c.declared_name() + weights_ending; }

}  // namespace

std::vector<PlannedFile> learned_weight_files(const Model& model) {
  std::vector<PlannedFile> files;
  for (const Connection& c : model.connections) {
    if (c.learning && !c.learning->teaches && c.set == 0)
      files.push_back({file_of(c), static_cast<double>(c.sets * c.lowered.weights->shape.layout.bytes())});
  }
  return files;
}

std::exception_ptr save_learned_weights(const Job& job, const Executor& executor, OutputFolder* folder) {
  std::exception_ptr failure;
  if (folder != nullptr) folder->require_held();
  for (std::size_t i = 0; i < job.own.connections.size(); ++i) {
    const Connection& c = job.own.connections[i];
    if (!c.learning || c.learning->teaches || c.set > 0) continue;
    std::vector<std::vector<float>> sets;
    for (Index set = 0; set < c.sets; ++set) {
      sets.push_back(executor.arena().read(job.program.graph.connections[i + set].weights));
      if (const WeightShape& shape = c.lowered.weights->shape; !shape.is_as_stored())
        sets.back() = shape.as_stored(sets.back());
      if (!job.ranks.all(std::ranges::all_of(sets.back(), [](float weight) { return std::isfinite(weight); })))
        throw Diverged("the weights of connection " + quote(c.declared_name()) +
                       " are no longer finite. Lower its rate, or bound them");
    }
    std::optional<DraftFile> file;
    if (folder != nullptr)
      file.emplace(folder->path() / file_of(c))
          .append(format_npy_header(job.model.connections[i].stored_shape(), "f4"));
    const Collector collector(job.ranks, c.tiles.stored);
    for (const std::vector<float>& values : sets)
      collector.stream(values, [&file](const Slab& slab) { file->append(std::as_bytes(slab.values)); });
    try {
      if (folder == nullptr) continue;
      file->commit();
      folder->seal(file_of(c));
    } catch (const std::system_error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  return failure;
}

}  // namespace gsyn
