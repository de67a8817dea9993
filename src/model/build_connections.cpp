#include "model/build_connections.hpp"

#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "model/gap_junctions.hpp"
#include "model/plasticity_keys.hpp"
#include "model/times.hpp"

namespace gsyn {
namespace {

constexpr std::size_t most_weight_sets = 256;

std::vector<Index> read_delays(Params& params) {
  const Value& value = params.value("delay");
  const bool is_list = value.is(Value::Kind::list);
  if (is_list && (value.items.empty() || value.items.size() > most_weight_sets))
    params.fail("delay", fmt::format("found {} delays, expected 1 to {}", value.items.size(), most_weight_sets));
  std::vector<Index> delays;
  for (const Value& item : is_list ? value.items : std::vector{value})
    delays.push_back(params.integer_in("delay", item, 0, std::numeric_limits<int>::max()));
  params.resolve("delay", is_list ? Value::list(delays) : Value::scalar(std::to_string(delays[0])));
  return delays;
}

class ConnectionBuilder {
 public:
  ConnectionBuilder(std::vector<TypedParams<ConnectionType>>& all, const std::vector<Connection>& declared,
                    const Registry& registry, const SharedWork& shared_work, Model& model)
      : all_(all),
        declared_(declared),
        registry_(registry),
        shared_work_(shared_work),
        model_(model),
        originals_(all.size()),
        delays_(all.size()),
        firsts_(all.size()) {}

  void build_all() {
    const std::vector<std::size_t> order = originals_first();
    for (const std::size_t i : order) settle_delays(i);
    for (std::size_t i = 0; i < all_.size(); ++i) add_sets(i);
    for (const std::size_t i : order) {
      for (std::size_t set = 0; set < delays_[i].size(); ++set) build(i, set);
    }
    std::vector<DeclaredConnection> built;
    built.reserve(all_.size());
    for (std::size_t i = 0; i < all_.size(); ++i) built.push_back({all_[i].params, firsts_[i]});
    for (const Extension& extension : registry_.extensions) extension.read_connections(built, model_);
    // Last, so that clones and transposes borrow reliable synapses without a weighting.
    for (std::size_t i = 0; i < all_.size(); ++i) {
      const Params& params = all_[i].params;
      for (Connection& c : std::span(model_.connections).subspan(firsts_[i], delays_[i].size())) {
        if (params.has("release")) add_release(params, c);
        if (params.has("weighting")) c.lowered.scale *= params.single("weighting");
      }
    }
  }

 private:
  std::vector<std::size_t> originals_first() {
    enum class Visit { none, begun, done };
    std::vector<Visit> visits(all_.size());
    std::vector<std::size_t> order;
    for (std::size_t start = 0; start < all_.size(); ++start) {
      std::vector<std::size_t> chain;
      for (std::optional<std::size_t> i = start; i && visits[*i] != Visit::done; i = originals_[*i]) {
        const Params& params = all_[*i].params;
        if (visits[*i] == Visit::begun)
          params.fail("of", fmt::format("{} leads back to this connection, expected one of another type",
                                        quote(params.text("of"))));
        visits[*i] = Visit::begun;
        chain.push_back(*i);
        if (all_[*i].type->borrows) originals_[*i] = params.lookup("of", "connection", names_);
      }
      for (const std::size_t i : chain) visits[i] = Visit::done;
      order.insert(order.end(), chain.rbegin(), chain.rend());
    }
    return order;
  }

  void settle_delays(std::size_t i) {
    Params& params = all_[i].params;
    resolve_time(params, "delay_time", "delay", model_.simulation.dt, 0, std::numeric_limits<int>::max());
    std::vector<Index>& delays = delays_[i] = read_delays(params);
    if (!originals_[i]) return;
    const std::size_t sets = delays_[*originals_[i]].size();
    if (delays.size() != 1 && delays.size() != sets) {
      params.fail("delay", fmt::format("found {} delays, expected one, or as many as {} has, which is {}",
                                       delays.size(), quote(params.text("of")), sets));
    }
    delays.resize(sets, Index{delays[0]});
  }

  void add_sets(std::size_t i) {
    const Params& params = all_[i].params;
    Connection c = declared_[i];
    c.pre = params.lookup("pre", "layer", model_.layer_names);
    c.post = params.lookup("post", "layer", model_.layer_names);
    const Layer& post = model_.layers[c.post];
    c.silent = params.text("channel") == "none" && std::ranges::count(post.dynamics.channels, "none") == 0;
    if (post.dynamics.channels.empty() && !c.silent) {
      params.fail("post", fmt::format("{} is of type {}, which takes no connections", quote(post.name), post.type));
    }
    if (!c.silent) c.channel = params.lookup("channel", "channel", Names(post.dynamics.channels));
    if (!c.silent && std::ranges::count(post.dynamics.unread_channels, c.channel) > 0) {
      params.warn("channel", fmt::format("it has no effect, since the equations of {} never use the channel {}",
                                         quote(post.type), params.text("channel")));
    }
    c.route = params.text("route");
    c.route_location = params.location("route");
    c.sets = std::ssize(delays_[i]);
    firsts_[i] = model_.connections.size();
    for (; c.set < c.sets; ++c.set) {
      if (c.sets > 1) c.name = fmt::format("{}[{}]", declared_[i].name, c.set);
      if (c.sets > 1 && names_.find(c.name))
        params.fail("delay", fmt::format("its weight set {} has the name of another connection", quote(c.name)));
      c.delay = delays_[i][c.set];
      model_.connections.push_back(c);
    }
  }

  void build(std::size_t i, std::size_t set) {
    Params& params = all_[i].params;
    Connection& c = model_.connections[firsts_[i] + set];
    const Layer& pre = model_.layers[c.pre];
    const BuildContext context{c,
                               pre,
                               model_.layers[c.post],
                               model_,
                               registry_,
                               shared_work_,
                               originals_[i] ? firsts_[*originals_[i]] + set : 0};
    c.lowered = with_location(c.location, params.subject(), [&] { return all_[i].type->build(params, context); });
    // A type may skip a halo of zeros, which a host's need not be.
    const Border border{pre.border.rule, pre.dynamics.has_own_halo ? 1 : pre.border.value};
    if (c.lowered.fit_border) c.lowered.fit_border(border, c.lowered);
    if (traits_of(c.lowered.op).listed_synapses && context.post.updates != Schedule{})
      params.fail("post", "this connection keeps past steps, so its post layer must update on each");
    read_plasticity(params, context, c);
    check_gap_junction(params, c, model_);
    if (c.sets > 1 && !traits_of(c.lowered.op).has_weight_sets)
      params.fail(
          "delay",
          fmt::format("found a list, expected one number, since a connection of type {} has no weight sets", c.type));
  }

  void add_release(const Params& params, Connection& c) const {
    Release release{RandomStream(model_.simulation.seed, c.name + "/release")};
    if (const Value& value = params.value("release"); value.text == "rate") {
      release.rate_step = static_cast<float>(model_.simulation.dt);
    } else if (const double chance = value.number().value_or(-1); chance >= 0 && chance <= 1) {
      release.probability = static_cast<float>(chance);
    } else {
      params.reject("release", value);
    }
    const OpTraits traits = traits_of(c.lowered.op);
    if (!traits.with_release)
      params.fail("release",
                  "it is for a conv, conv_transpose, local, dense or sparse, and for their clones and transposes");
    if (release.probability == 1 && release.rate_step == 0) return;
    c.lowered.follows_clock = true;
    c.lowered.op = traits.with_release(release);
  }

  std::vector<TypedParams<ConnectionType>>& all_;
  const std::vector<Connection>& declared_;
  const Registry& registry_;
  const SharedWork& shared_work_;
  Model& model_;
  Names names_{names_of(declared_)};
  // For each declared connection.
  std::vector<std::optional<std::size_t>> originals_;
  std::vector<std::vector<Index>> delays_;
  std::vector<std::size_t> firsts_;  // its first set among the model's connections
};

}  // namespace

void build_connections(std::vector<TypedParams<ConnectionType>>& all, const std::vector<Connection>& declared,
                       const Registry& registry, const SharedWork& shared_work, Model& model) {
  ConnectionBuilder(all, declared, registry, shared_work, model).build_all();
}

}  // namespace gsyn
