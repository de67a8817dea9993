#include "interfaces/jobs/epochs.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "results/output/draft_file.hpp"
#include "runtime/ranks/on_root.hpp"

namespace gsyn {
namespace {

float mean(double sum, const EpochFigures& figures) {
  return static_cast<float>(sum / static_cast<double>(figures.samples));
}

// Class folders are numbered in their order.
void require_same_classes(const Model& trained, const Model& validated) {
  const Value& training = trained.resolved.entry("training")->value;
  const auto labels_of = [](const Model& model) {
    return model.layers[*model.input_names.find(model.input_names.all().front())].dynamics.source->labels;
  };
  const std::shared_ptr<const Labels> own = labels_of(trained);
  const std::shared_ptr<const Labels> other = labels_of(validated);
  if (!own || !other || own->names == other->names || !trained.training->label_layer ||
      training.entry("validation")->value.entry("labels") != nullptr)
    return;
  throw InputError(
      trained.layers[trained.training->figure_layer].location,
      fmt::format("training: validation: its source has the classes [{}], and the training's has [{}]; give both the "
                  "same classes, if need be as empty folders",
                  fmt::join(other->names, ", "), fmt::join(own->names, ", ")));
}

ModelOptions validation_options(const Job& job) {
  ModelOptions options = job.options;
  options.purpose = Purpose::validate;
  // The training has given the same warnings.
  options.warn = [](const std::string& /*warning*/) {};
  options.choose_threads = nullptr;
  return options;
}

}  // namespace

void check_validation(const Job& job) {
  if (!job.model.training || !job.model.training->validation_params) return;
  require_same_classes(job.model, load_model(*job.model.training->validation_params, validation_options(job)));
}

Epochs::Epochs(const Job& job, Runner& runner) : job_(job), training_(*job.model.training), runner_(runner) {
  if (!training_.validation_params) return;
  validation_.emplace(*training_.validation_params, validation_options(job), job.ranks);
  require_same_classes(job.model, validation_->model);
  validator_.emplace(validation_->own, validation_->program, *validation_->device.backend, job.ranks);
  validator_->open({});
  for (const TrainedArray& array : training_.arrays)
    best_.emplace_back(weights_of(job.model, array).shape.layout.extent.count());
}

std::vector<StateArray> Epochs::state(Index steps) {
  if (!validation_) return {};
  const Index epochs = steps / training_.epoch_steps();
  const bool is_root = job_.ranks.is_root();
  std::vector<StateArray> arrays;
  if (epochs == 0) return arrays;
  // An epoch whose validation failed has none.
  scores_.resize(epochs, {std::nanf(""), 0});
  arrays.push_back({"training/validation", Shard::all_of({epochs, 2}, is_root),
                    [this] {
                      std::vector<float> rows;
                      for (const Score& score : scores_) append(rows, {score.loss, score.accuracy});
                      return rows;
                    },
                    [this](std::span<const float> rows) {
                      for (std::size_t i = 0; i < scores_.size(); ++i) scores_[i] = {rows[2 * i], rows[2 * i + 1]};
                    }});
  for (std::size_t i = 0; i < best_.size(); ++i) {
    const TrainedArray& array = training_.arrays[i];
    arrays.push_back({"training/best/" + path_of(job_.model, array),
                      Shard::all_of(weights_of(job_.model, array).shape.fine, is_root), [this, i] { return best_[i]; },
                      [this, i](std::span<const float> values) { best_[i].assign(values.begin(), values.end()); }});
  }
  return arrays;
}

void Epochs::follow(std::function<void(const std::string&)> show) {
  runner_.pause_every(training_.epoch_steps(), [this, show = std::move(show)](const RunResult& so_far) {
    const std::string line = end_epoch(so_far.steps / training_.epoch_steps());
    if (show) show(line);
  });
}

std::string Epochs::text_of(const Score& score) const {
  return fmt::format("loss {:.4g}", score.loss) +
         (training_.label_layer ? fmt::format(", accuracy {:.2f}%", 100 * score.accuracy) : "");
}

std::string Epochs::progress_text(Index steps) const {
  const EpochFigures& figures = *training_.figures;
  if (figures.samples == 0) return "";
  return fmt::format("epoch {}, {}, ", ceil_div(steps, training_.epoch_steps()),
                     text_of({mean(figures.loss, figures), mean(figures.correct, figures)}));
}

TrainedValues Epochs::present_values() const {
  TrainedValues values;
  for (const TrainedArray& array : training_.arrays)
    values.push_back(weights_of(job_.model, array)
                         .shape.as_stored(runner_.executor().arena().read(job_.program.graph.values_of(array))));
  return values;
}

std::string Epochs::end_epoch(Index epoch) {
  const EpochFigures& figures = *training_.figures;
  trained_scores_[epoch] = {mean(figures.loss, figures), mean(figures.correct, figures)};
  std::string line = fmt::format("epoch {}: {}", epoch, text_of(trained_scores_[epoch]));
  if (validation_ && !failure_) {
    TrainedValues values = present_values();
    line += "; validation " + text_of(scores_.emplace_back(validate(values)));
    if (best_epoch() == scores_.size() - 1) best_ = std::move(values);
  }
  return line;
}

Epochs::Score Epochs::validate(const TrainedValues& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const TrainedArray& array = training_.arrays[i];
    validator_->executor().arena().write(validation_->program.graph.values_of(array),
                                         Weights::of(weights_of(job_.model, array).shape, values[i]).load());
  }
  // Each validation has the same random numbers.
  const RunResult start = validator_->start();
  validator_->resume(start);
  const RunResult result =
      validator_->advance(start, validation_->model.simulation.steps, [](Index /*steps*/) { return Runner::Wish{}; });
  if (!result.bad_sample.empty())
    failure_ = std::make_exception_ptr(JointError(InputError::placed_already(result.bad_sample)));
  try {
    require_numbers(validation_->model, result);
  } catch (const Diverged& fault) {
    failure_ = std::make_exception_ptr(Diverged(std::string("in the validation, ") + fault.what()));
  }
  const EpochFigures& figures = *validation_->model.training->figures;
  if (failure_ || result.steps < validation_->model.simulation.steps) return {std::nanf(""), 0};
  return {mean(figures.loss, figures), mean(figures.correct, figures)};
}

std::optional<std::size_t> Epochs::best_epoch() const {
  std::optional<std::size_t> best;
  const auto rank = [this](std::size_t i) { return std::pair(-scores_[i].accuracy, scores_[i].loss); };
  for (std::size_t i = 0; i < scores_.size(); ++i) {
    if (std::isfinite(scores_[i].loss) && (!best || rank(i) < rank(*best))) best = i;
  }
  return best;
}

std::exception_ptr Epochs::save(OutputFolder* folder) const {
  if (folder == nullptr) return nullptr;
  try {
    save_trained_model(job_.model, best_epoch() ? best_ : present_values(), *folder);
    if (!validation_) return nullptr;
    DraftFile table(folder->path() / validation_name);
    table.append(training_.label_layer ? "batch,epoch,loss,accuracy\n" : "batch,epoch,loss\n");
    for (Index epoch = 1; const Score& score : scores_) {
      table.append(fmt::format("{},{},{}{}\n", epoch * training_.loss.schedule.rounds(), epoch, score.loss,
                               training_.label_layer ? fmt::format(",{}", score.accuracy) : ""));
      ++epoch;
    }
    table.commit();
    folder->seal(validation_name);
  } catch (const std::system_error&) {
    return std::current_exception();
  }
  return nullptr;
}

void Epochs::describe(nlohmann::ordered_json& record) const {
  const std::optional<std::size_t> best = best_epoch();
  if (!best) return;
  nlohmann::ordered_json& curve = record["probes"].back();
  curve.update({{"best_epoch", *best + 1}, {"validation_loss", scores_[*best].loss}});
  if (training_.label_layer) curve["accuracy"] = scores_[*best].accuracy;
}

nlohmann::ordered_json Epochs::history() const {
  nlohmann::ordered_json rows = nlohmann::ordered_json::array();
  for (const auto& [epoch, trained] : trained_scores_) {
    nlohmann::ordered_json row{{"epoch", epoch}};
    const auto add = [&](const std::string& prefix, const Score& score) {
      row[prefix + "loss"] = score.loss;
      if (training_.label_layer) row[prefix + "accuracy"] = score.accuracy;
    };
    add("", trained);
    if (epoch <= std::ssize(scores_)) add("validation_", scores_[epoch - 1]);
    rows.push_back(row);
  }
  return rows;
}

void Epochs::restore_best() const {
  for (std::size_t i = 0; best_epoch() && i < best_.size(); ++i) {
    const TrainedArray& array = training_.arrays[i];
    runner_.executor().arena().write(job_.program.graph.values_of(array),
                                     Weights::of(weights_of(job_.model, array).shape, best_[i]).load());
  }
}

std::string Epochs::ending_text(const std::filesystem::path& folder) const {
  const std::optional<std::size_t> best = best_epoch();
  return fmt::format(
      "the trained model is {}{}", (folder / trained_model_name).string(),
      best ? fmt::format(", from epoch {}, with validation {}", *best + 1, text_of(scores_[*best])) : "");
}

}  // namespace gsyn
