#include "interfaces/embed/folded_norms.hpp"

#include "compute/ops/routes.hpp"
#include "core/text.hpp"
#include "model/fold_batch_norms.hpp"
#include "model/rank_model.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn::embed {
namespace {

// Whether its result follows from what a host can read of its pre layer.
bool can_be_repeated(const Model& model, const gsyn::Connection& c) {
  const gsyn::Layer& pre = model.layers[c.pre];
  return age_of(model, c) == 0 && pre.read_by_host && !pre.past_border && !pre.dynamics.has_own_halo &&
         !c.lowered.follows_clock && c.lowered.states.empty();
}

// No layer of a user's has a slash in its name.
std::string name_before(const gsyn::Connection& c) { return c.name + "/pre"; }

}  // namespace

void fold_for_host(Model& model) {
  // What a probe watches is not folded.
  Probe host;
  for (const gsyn::Connection& c : model.connections) {
    if (model.layers[c.post].read_by_host && !can_be_repeated(model, c))
      host.observation.watches.emplace_back().part = c.post;
  }
  model.probes.push_back(host);
  fold_batch_norms(model);
  model.probes.pop_back();
}

void FoldedNorms::fold(Model& model) {
  Model trial = model;
  fold_for_host(trial);
  folds_.clear();
  held_.clear();
  std::vector<gsyn::Connection>& all = model.connections;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::string& between = model.layers[all[i].post].name;
    if (!model.layer_names.find(between) || trial.layer_names.find(between)) continue;
    const std::size_t norm = std::ranges::find(all, all[i].post, &gsyn::Connection::pre) - all.begin();
    folds_.push_back({i, norm});
    for (gsyn::Connection* c : {&all[i], &all[norm]}) {
      for (const auto& [path, key, own] : keyed_weights(*c)) {
        held_.emplace(std::pair(c->name, key), Held{*own});
        own->drawn.reset();
        own->open = [this, name = c->name, which = key, shape = own->shape] {
          return Weights::of(shape, weights(name, which)).open();
        };
      }
    }
  }
  unfolded_ = model;
  fold_for_host(model);
}

bool FoldedNorms::has_layer(const std::string& name) const {
  return std::ranges::any_of(folds_, [&](const Fold& fold) {
    return unfolded_->layers[unfolded_->connections[fold.first].post].name == name;
  });
}

bool FoldedNorms::has_connection(const std::string& name) const {
  return std::ranges::any_of(held_, [&name](const auto& each) { return each.first.first == name; });
}

std::vector<std::string> FoldedNorms::joined_names() const {
  std::vector<std::string> names;
  names.reserve(folds_.size());
  for (const Fold& fold : folds_)
    names.push_back(unfolded_->connections[fold.first].name + "+" + unfolded_->connections[fold.norm].name);
  return names;
}

std::vector<float> FoldedNorms::weights(const std::string& connection, const std::string& key) {
  if (stepper_) return stepper_->arrays().weights(connection, key);
  auto& [source, values] = held_.at({connection, key});
  if (values.empty()) {
    std::vector<float> loaded(source.shape.layout.extent.count());
    source.open()(0, source.shape.rows(), loaded.data());
    values = std::move(loaded);
  }
  return values;
}

void FoldedNorms::set_weights(const std::string& connection, const std::string& key, std::span<const float> values) {
  if (stepper_) return stepper_->arrays().set_weights(connection, key, values);
  held_.at({connection, key}).values.assign(values.begin(), values.end());
}

// For each fold: a fed copy of the pre layer, the layer between, and one that takes the normalisation's result.
Model FoldedNorms::small_model() const {
  const Index batch = unfolded_->simulation.batch;
  const SampleSchedule schedule{batch, batch, 1};
  Model model;
  model.simulation = {.batch = batch, .dt = unfolded_->simulation.dt, .steps = most_steps, .stops_at_nan = false};
  model.embedded = true;
  model.schedules = {schedule};
  for (const Fold& fold : folds_) {
    const gsyn::Connection& first = unfolded_->connections[fold.first];
    const std::size_t start = model.layers.size();
    for (const std::size_t original : {first.pre, first.post, first.post}) {
      const gsyn::Layer& like = unfolded_->layers[original];
      gsyn::Layer& layer = model.layers.emplace_back();
      static_cast<Part&>(layer) = like;
      layer.shape = like.shape;
      layer.border = like.border;
      layer.phase = static_cast<Index>(model.layers.size());
      layer.dynamics = unfolded_->layers[first.post].dynamics;
    }
    model.layers[start].name = name_before(first);
    model.layers[start].dynamics = showing({.stream = {schedule, batch}});
    model.layers[start + 1].read_by_host = unfolded_->layers[first.post].read_by_host;
    model.layers[start + 2].name = first.name + "/normalised";
    model.input_names.add(name_before(first), start);
    for (std::size_t pre = start; const std::size_t original : {fold.first, fold.norm}) {
      gsyn::Connection& c = model.connections.emplace_back(unfolded_->connections[original]);
      c.pre = pre++;
      c.post = pre;
      c.channel = c.draw_schedule = 0;
      c.delay = 0;
      c.restarts = c.trace_restarts = {};
      c.route = automatic_route;
    }
  }
  model.layer_names = Names(names_of(model.layers));
  return model;
}

ModelArrays& FoldedNorms::arrays(Stepper& main, Backend& backend) {
  if (!stepper_) {
    const Model model = small_model();
    own_ = rank_model(model, {});
    program_ = compile(model, own_, backend, {}, 1);
    stepper_.emplace(own_, program_, backend, alone_);
  }
  if (shown_moment_ == main.moment()) return stepper_->arrays();
  bool is_read = false;
  for (const Fold& fold : folds_) {
    const gsyn::Connection& first = unfolded_->connections[fold.first];
    if (!main.shows_activity() || !unfolded_->layers[first.post].read_by_host) continue;
    stepper_->arrays().feed_unchecked(name_before(first),
                                      main.arrays().read(unfolded_->layers[first.pre].name, "activity").data);
    is_read = true;
  }
  if (is_read) {
    stepper_->advance(stepper_->result().steps + 1, [](Index /*steps*/) { return Runner::Wish{}; });
  } else if (stepper_->shows_activity()) {
    stepper_->restart();
  }
  shown_moment_ = main.moment();
  return stepper_->arrays();
}

}  // namespace gsyn::embed
