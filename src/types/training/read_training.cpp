#include "types/training/read_training.hpp"

#include <fmt/core.h>

#include <set>

#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "types/inputs/source_keys.hpp"
#include "types/probes/answer_key.hpp"
#include "types/training/learning_curve.hpp"
#include "types/training/trainable.hpp"
#include "types/training/training_keys.hpp"

namespace gsyn {
namespace {

using Kind = Value::Kind;

const Entry& section_of(const Value& root) {
  const Entry* section = root.entry("training");
  if (section == nullptr || !section->value.is(Kind::map)) {
    throw InputError(section != nullptr ? section->location : root.location,
                     "expected a section training with a loss and an optimiser; 'gsyn list training' has its keys");
  }
  return *section;
}

template <class Enum>
Enum choice_of(const Params& params, const char* key) {
  return static_cast<Enum>(params.lookup(key, "choice", Names(params.find_key(key)->choices)));
}

class TrainingReader {
 public:
  TrainingReader(const Value& root, bool validates, Model& model)
      : root_(root),
        model_(model),
        training_(model.training.emplace()),
        keys_(section_of(root).value, training_keys(), "training", section_of(root).location, model.scope) {
    training_.validates = validates;
  }

  void read() {
    if (model_.schedules.empty()) keys_.fail("loss", "training needs an input layer with samples");
    for (const auto& [name, choices] : model_.parameter_choices) {
      if (!model_.layer_names.find(name))
        keys_.fail("parameters", fmt::format("there is no layer {}; {}", quote(name),
                                             expected_one_of(name, model_.layer_names.all())));
    }
    require_trainable(model_);
    training_.loss.schedule = model_.schedules.front();
    require_whole_samples();
    within("loss", &TrainingReader::read_loss);
    within("optimiser", &TrainingReader::read_optimiser);
    within("surrogate", &TrainingReader::read_surrogate);
    within("rate_penalty", &TrainingReader::read_penalty);
    if (keys_.has("truncate")) training_.truncation = keys_.integer("truncate");
    if (keys_.has("dropout") && !training_.validates) read_dropout();
    choose_trained_arrays(keys_, model_);
    if (training_.validates) training_.penalty = {};
    if (!training_.validates) within("validation", &TrainingReader::read_validation);
    keep_probes();
    model_.probes.push_back(learning_curve_of(model_));
    model_.resolved.set("training", keys_.resolved());
  }

 private:
  void within(const std::string& key, void (TrainingReader::*read_part)(Params&)) {
    if (!keys_.has(key)) return;
    const Value value = keys_.value(key);
    if (!value.is(Kind::map)) keys_.reject(key, value);
    const auto parts = training_parts();
    Params part(value, std::ranges::find(parts, key, &std::pair<std::string, Keys>::first)->second, "training: " + key,
                value.location, model_.scope);
    (this->*read_part)(part);
    keys_.resolve(key, part.resolved());
  }

  const Layer& first_input() const { return model_.layers[*model_.input_names.find(model_.input_names.all().front())]; }

  void require_whole_samples() const {
    const Index steps = training_.sample_steps();
    for (const auto& [key, count] :
         {std::pair("simulation: steps", model_.simulation.steps), {"checkpoint: every", model_.checkpointing.every}}) {
      if (count % steps == 0) continue;
      throw InputError(root_.location,
                       fmt::format("{}: found {}, expected a multiple of the {} steps of a batch; an epoch has {}", key,
                                   count, steps, training_.epoch_steps()));
    }
  }

  std::size_t add_layer(const std::string& name, Index neurons, Dynamics dynamics) {
    Layer& layer = model_.layers.emplace_back();
    static_cast<Part&>(layer) = {"training/" + name, "training", keys_.location("loss")};
    layer.shape.features = neurons;
    layer.dynamics = std::move(dynamics);
    return model_.layers.size() - 1;
  }

  Source label_source(Params& loss) const {
    const Layer& input = first_input();
    const AnswerKey key = read_answer_key(loss, input, model_.layers[training_.loss_layer].shape.neurons());
    const SampleStream stream = input.dynamics.source->stream;
    const auto open = [key, stream](const SamplePart& part) -> SampleReader {
      return [stream, part, label_of = key.open()](std::span<const DueFrame<float>> frames) {
        for (const auto& [step, out] : frames) {
          const Range live = part.live(stream.schedule, step);
          for (Index i = 0; i < live.size(); ++i)
            out[i] = static_cast<float>(label_of(stream.sample(step, live.begin + i)));
        }
      };
    };
    return {.stream = stream, .frame_steps = stream.schedule.hold, .open = open};
  }

  void read_loss(Params& loss) {
    training_.loss.kind = choice_of<Loss::Kind>(loss, "type");
    training_.loss.over = choice_of<Loss::Over>(loss, "over");
    training_.loss_layer = loss.lookup("layer", "layer", model_.layer_names);
    const Layer& judged = model_.layers[training_.loss_layer];
    if (judged.dynamics.fires() && training_.loss.over == Loss::Over::last && !loss.given("over") &&
        training_.sample_steps() > 1)
      loss.warn("layer", "the loss sees only the spikes of a sample's last step; over: mean takes them all");
    if (loss.has("target")) {
      if (training_.loss.kind != Loss::Kind::squared_error) loss.fail("target", "this key is only for squared_error");
      training_.target_layer = loss.lookup("target", "input layer", model_.input_names);
      if (const Shape& shape = model_.layers[*training_.target_layer].shape; shape.neurons() != judged.shape.neurons())
        loss.fail("target", fmt::format("it has the shape {}, and {} has {}", shape.text(), quote(judged.name),
                                        judged.shape.text()));
    }
    if (loss.has("labels") || !loss.has("target"))
      training_.label_layer = add_layer("labels", 1, showing(label_source(loss)));
    Dynamics figures = showing({});
    figures.source.reset();
    training_.figure_layer = add_layer("figures", Loss::figure_count, figures);
  }

  void read_optimiser(Params& keys) {
    Optimiser& made = training_.optimiser;
    made.kind = choice_of<Optimiser::Kind>(keys, "type");
    const bool is_sgd = made.kind == Optimiser::Kind::sgd;
    for (const std::string key : {"momentum", "beta1", "beta2", "epsilon"}) {
      if (keys.has(key) && is_sgd != (key == "momentum"))
        keys.fail(key, is_sgd ? "this key is only for adam and adamw" : "this key is only for sgd; adam has beta1");
    }
    const auto number = [&keys](const char* key, double usual) { return keys.has(key) ? keys.number(key) : usual; };
    made.rate = keys.number("rate");
    made.momentum = is_sgd ? number("momentum", 0) : number("beta1", 0.9);
    made.beta2 = is_sgd ? 0 : number("beta2", 0.999);
    made.epsilon = number("epsilon", 1e-8);
    made.weight_decay = number("weight_decay", made.kind == Optimiser::Kind::adamw ? 0.01 : 0);
    made.clip = keys_.has("clip") ? keys_.number("clip") : 0;
    made.warm_up = keys_.integer("warm_up");
    if (keys_.text("schedule") != "cosine") {
      if (keys_.has("schedule_batches")) keys_.fail("schedule_batches", "this key is only for schedule: cosine");
      return;
    }
    const Index batches = first_input().dynamics.source->epochs * training_.loss.schedule.rounds();
    if (!keys_.has("schedule_batches")) keys_.resolve("schedule_batches", Value::scalar(std::to_string(batches)));
    made.cosine_batches = keys_.integer("schedule_batches");
    if (made.cosine_batches * training_.sample_steps() < model_.simulation.steps)
      keys_.warn("schedule",
                 fmt::format("the learning rate is 0 after batch {}, and the training goes on", made.cosine_batches));
  }

  void read_surrogate(Params& keys) {
    constexpr std::array usual_alphas{2, 4, 25, 1, 1, 2};
    equations::Surrogate& made = training_.surrogate;
    made.kind = choice_of<equations::Surrogate::Kind>(keys, "type");
    made.alpha = keys.has("alpha") ? keys.number("alpha") : usual_alphas.at(static_cast<std::size_t>(made.kind));
    made.through_reset = keys.boolean("through_reset");
  }

  std::size_t layer_named(const std::string& name, const SourceLocation& location, const char* key) const {
    if (const std::optional<std::size_t> layer = model_.layer_names.find(name)) return *layer;
    throw InputError(location, fmt::format("training: {}: there is no layer {}; {}", key, quote(name),
                                           expected_one_of(name, model_.layer_names.all())));
  }

  void read_penalty(Params& keys) {
    Training::Penalty& penalty = training_.penalty = {keys.number("weight"), keys.number("target")};
    if (keys.has("layers")) {
      const Value& value = keys.value("layers");
      if (value.is(Kind::map)) keys.reject("layers", value);
      for (const Value& item : value.is(Kind::scalar) ? std::vector{value} : value.items)
        penalty.layers.push_back(layer_named(item.text, item.location, "rate_penalty: layers"));
    }
    for (const Connection& c : model_.connections) {
      if (!keys.has("layers") && model_.layers[c.post].dynamics.fires()) penalty.layers.push_back(c.post);
    }
    std::ranges::sort(penalty.layers);
    penalty.layers.erase(std::ranges::unique(penalty.layers).begin(), penalty.layers.end());
  }

  void read_dropout() {
    const Value& value = keys_.value("dropout");
    if (!value.is(Kind::map)) keys_.reject("dropout", value);
    for (const Entry& entry : value.entries) {
      const std::size_t layer = layer_named(entry.key, entry.location, "dropout");
      if (!Key::number("", "").non_negative().fraction().accepts(entry.value)) keys_.reject("dropout", entry.value);
      if (entry.value.number() > 0) training_.dropout[layer] = *entry.value.number();
    }
  }

  void read_validation(Params& keys) {
    Value params = root_;
    for (const char* section : {"probes", "checkpoint"}) params.erase(section);
    if (Value* simulation = params.find("simulation")) {
      for (const char* key : {"steps", "duration", "weights_from"}) simulation->erase(key);
    }
    Value& loss = *params.find("training")->find("loss");
    if (keys.has("labels") && !keys.has("source")) keys.fail("labels", "this key needs a source");
    if (keys.has("source") && loss.entry("labels") != nullptr && !keys.has("labels"))
      keys.fail("labels", "this key is missing; expected the labels of the validation's source");
    if (keys.has("labels")) loss.set("labels", Value::scalar(keys.file("labels").string(), keys.location("labels")));
    const Value sources = read_sources(keys);
    for (const std::string& name : model_.input_names.all()) {
      Value& input = *params.find("layers")->find(name);
      for (const char* key : {"samples", "epochs", "shuffle"}) input.erase(key);
      if (keys.has("samples")) input.set("samples", keys.value("samples"));
      if (const Entry* source = sources.entry(name)) input.set("source", source->value);
    }
    if (!keys.has("source")) require_other_samples(keys);
    training_.validation_params = std::move(params);
  }

  // By input layer.
  Value read_sources(Params& keys) const {
    if (!keys.has("source")) return Value::map();
    Value given = keys.value("source");
    if (!given.is(Kind::map)) {
      given = Value::map(given.location);
      given.set(first_input().name, keys.value("source"));
    }
    Keys names;
    for (const std::string& name : model_.input_names.all()) names.push_back(Key::text(name, "", "a path"));
    Params sources(given, names, "training: validation: source", given.location, model_.scope);
    for (const Key& name : names) sources.file(name.name);
    keys.resolve("source", sources.resolved());
    return sources.resolved();
  }

  void require_other_samples(const Params& keys) const {
    if (!keys.has("samples")) keys.fail("samples", "a validation needs this key, or a source");
    const Value& range = keys.value("samples");
    if (range.items.size() != 2) keys.reject("samples", range);
    const SampleStream& stream = first_input().dynamics.source->stream;
    const Index first = keys.integer_in("samples", range.items[0], 0, stream.stored - 1);
    const Index stop = keys.integer_in("samples", range.items[1], first + 1, stream.stored);
    if (first < stream.first + stream.schedule.samples && stop > stream.first)
      keys.fail("samples", fmt::format("the training takes some of them too; give {} the key samples, such as [0, {}]",
                                       quote(first_input().name), first));
    if (!root_.entry("training")->value.entry("loss")->value.entry("labels") && training_.label_layer)
      warn_of_untrained_class(keys, {first, stop});
  }

  // Class folders are shown one after another, so their last samples are no fair validation.
  void warn_of_untrained_class(const Params& keys, Range validated) const {
    const Source& source = *first_input().dynamics.source;
    const std::span<const Index> labels = source.labels->of_sample;
    const auto trained = labels.subspan(source.stream.first, source.stream.schedule.samples);
    const std::set<Index> known(trained.begin(), trained.end());
    for (const Index label : labels.subspan(validated.begin, validated.size())) {
      if (known.contains(label)) continue;
      return keys.warn(
          "samples", fmt::format("they have the class {}, which the training never sees; the samples of class folders "
                                 "lie in the order of their classes, so give the validation a source of its own",
                                 label));
    }
  }

  // A training keeps no state or channel of each step.
  void keep_probes() {
    std::erase_if(model_.probes, [this](const Probe& probe) {
      const auto is_kept = [](const Watch& watch) {
        return watch.of_weights() || watch.variable.kind == Variable::Kind::activity;
      };
      if (std::ranges::all_of(probe.observation.watches, is_kept)) return false;
      model_.scope.warnings.push_back(probe.location.prefix(fmt::format(
          "probe {} is left out, since only activity and weights can be watched during training", quote(probe.name))));
      return true;
    });
  }

  const Value& root_;
  Model& model_;
  Training& training_;
  Params keys_;
};

}  // namespace

ParameterChoices read_parameter_choices(const Value& root) {
  const Entry* key = section_of(root).value.entry("parameters");
  if (key == nullptr) return {};
  const std::vector<std::string> sharings{"layer", "feature", "neuron"};
  ParameterChoices choices;
  const auto add = [&](const std::string& text, const SourceLocation& location, ParameterChoice::Sharing sharing) {
    const std::size_t dot = text.rfind('.');
    if (dot == std::string::npos)
      throw InputError(
          location, fmt::format("training: parameters: found {}, expected LAYER.KEY, such as cells.tau", quote(text)));
    std::vector<ParameterChoice>& own = choices[text.substr(0, dot)];
    if (!Names(names_of(own)).find(text.substr(dot + 1))) own.push_back({text.substr(dot + 1), sharing, location});
  };
  const Value& value = key->value;
  for (const Value& item : value.is(Kind::scalar) ? std::vector{value} : value.items)
    add(item.text, item.location, ParameterChoice::Sharing::as_given);
  for (const Entry& entry : value.entries) {
    const std::optional<std::size_t> sharing = Names(sharings).find(entry.value.text);
    if (!sharing)
      throw InputError(entry.value.location,
                       fmt::format("training: parameters: found {}; {}", entry.value.description(),
                                   expected_one_of(entry.value.text, sharings)));
    add(entry.key, entry.location, static_cast<ParameterChoice::Sharing>(*sharing + 1));
  }
  return choices;
}

void read_training(const Value& root, bool validates, Model& model) { TrainingReader(root, validates, model).read(); }

}  // namespace gsyn
