#include "model/schedule_keys.hpp"

namespace gsyn {

const Layer& followed_input(const Params& params, std::string_view blamed_key, const Layer& layer, const Model& model) {
  if (params.has("input")) return model.layers[params.lookup("input", "input layer", model.input_names)];
  if (layer.dynamics.source) return layer;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the model's
  if (layer.restart_on) return model.layers[*layer.restart_on];
  const bool takes_labels = params.find_key("labels") != nullptr && !params.has("labels");
  const Layer* first = nullptr;
  for (const Layer& input : model.layers) {
    if (!input.dynamics.source) continue;
    if (first == nullptr) first = &input;
    if (input.dynamics.source->stream != first->dynamics.source->stream)
      params.fail("input", "the input layers differ in their samples or their hold, so this key must name one");
    const std::shared_ptr<const Labels>& labels = input.dynamics.source->labels;
    if (!takes_labels || !labels) continue;
    if (!first->dynamics.source->labels) first = &input;
    if (first->dynamics.source->labels->of_sample != labels->of_sample)
      params.fail("input", "the input layers differ in their labels, so this key must name one");
  }
  if (first == nullptr) params.fail(blamed_key, "this follows samples, and the model has no input layer");
  return *first;
}

Key followed_input_key() {
  return Key::text(
             "input",
             "The input layer that says where samples begin and end, for `every: sample` and other results per sample.",
             "an input layer's name")
      .optional("the `restart_on` of the watched or post layer, or else the model's input");
}

void refuse_followed_input(const Params& params) {
  if (params.has("input")) params.fail("input", "this key is only for 'every: sample'");
}

Keys probe_schedule_keys(std::string every_doc) {
  return {Key::custom("every", std::move(every_doc), "a number of steps, or sample", {"sample"}).fallback("1"),
          followed_input_key()};
}

ProbeSchedule follow_samples(const Params& params, std::string_view blamed_key, const Layer& layer,
                             const Model& model) {
  const SampleStream& stream = followed_input(params, blamed_key, layer, model).dynamics.source->stream;
  return {stream.schedule.hold, stream};
}

Key at_key() {
  return Key::integer("at",
                      "The step to use within each period of `every` steps, counted from 1. With `every: once`, the "
                      "number of the single step.",
                      1, most_steps)
      .optional("the period's last step");
}

Keys schedule_keys(std::string every_doc) {
  return {
      Key::custom("every", std::move(every_doc), "a number of steps, once or never", {"once", "never"}).optional("1"),
      at_key()};
}

Schedule read_schedule(const Params& params, std::optional<Index> period) {
  const std::string every = params.has("every") ? params.text("every") : "1";
  if (every == "never") return Schedule::never();
  if (every == "once" && !params.has("at")) params.fail("every", "once needs the key 'at'");
  if (every == "once") period = most_steps;
  if (!period) period = params.has("every") ? params.integer_in("every", params.value("every"), 1, most_steps) : 1;
  return {*period, (params.has("at") ? params.integer_in("at", params.value("at"), 1, *period) : *period) - 1};
}

ProbeSchedule read_probe_schedule(Params& params, const Layer& layer, const Model& model) {
  if (params.text("every") == "sample") return follow_samples(params, "every", layer, model);
  const Index period = params.integer_in("every", params.value("every"), 1, most_steps);
  params.resolve("every", Value::scalar(std::to_string(period)));
  refuse_followed_input(params);
  return {period};
}

}  // namespace gsyn
