#include "gsyn/connection.hpp"

#include <fmt/core.h>

#include "compiler/driver/lone_deliveries.hpp"
#include "core/text.hpp"
#include "interfaces/api/context_impl.hpp"
#include "interfaces/embed/arrays.hpp"
#include "interfaces/embed/borrowed_buffer.hpp"
#include "interfaces/embed/host_model.hpp"
#include "interfaces/embed/options.hpp"
#include "interfaces/jobs/job.hpp"
#include "model/rank_model.hpp"

namespace gsyn::embed {
namespace {

void require_reach(const gsyn::Connection& c, const Layer& pre, const Halo& halo) {
  const Halo needed = halo.merged(c.lowered.reach);
  if (needed == halo) return;
  const auto text = [&pre](const Halo& cells) {
    const std::size_t rank = pre.shape.size() - 1;
    return fmt::format("{} before and {} after", format_list(std::span(cells.before).last(rank)),
                       format_list(std::span(cells.after).last(rank)));
  };
  throw InputError(c.location, fmt::format("connection {}: layer {} has a halo of {}, expected at least {}",
                                           quote(c.declared_name()), quote(pre.name), text(halo), text(needed)));
}

}  // namespace

/// Connections that were made together, with their memory.
class ConnectionGroup {
 public:
  template <class Arrange>
  ConnectionGroup(Context& context, const std::vector<Layer>& layers, const Params& params, const Arrange& arrange)
      : backend_(api::ContextImpl::of(context).shared_backend()) {
    ModelOptions options = options_of(params, warnings_);
    options.plan.route = api::ContextImpl::of(context).route();
    Model whole = host_model(layers, arrange(single_params(options)), options);
    StartWeights start_weights(whole);
    model_ = rank_model(whole, {});
    plan(layers, plan_options(options, backend_->device(), model_));
    for (const auto& check : model_.scope.data_checks) check();
    std::ranges::for_each(model_.scope.warnings, options.warn);
    std::ranges::for_each(start_weights.find(alone_), options.warn);
    executor_.emplace(model_, program_, *backend_, alone_);
    executor_->restart(Launching::one_by_one);
    start_weights.close();
    bind(layers);
  }

  static std::map<std::string, Connection> connections_of(const std::shared_ptr<ConnectionGroup>& group) {
    std::map<std::string, Connection> all;
    for (std::size_t i = 0; i < group->deliveries_.size(); ++i)
      all.emplace(group->first_set(i).declared_name(), Connection(group, i));
    return all;
  }

  void deliver(std::size_t i, const float* store, float* gsyn) {
    stores_[i].lend(store, *backend_);
    gsyns_[i].lend(gsyn, *backend_);
    gsyns_[i].require_apart_from(stores_[i]);
    launch(deliveries_[i].delivering);
  }

  void restart(std::size_t i) const { launch(deliveries_[i].restarting); }

  Values weights(std::size_t i, const std::string& which) {
    const std::vector<Exposed> sets = sets_of(i, which);
    Values all{{}, stacked(sets)};
    for (const Exposed& set : sets) {
      const Values one = ArrayAccess(*executor_, *backend_).read(set);
      all.data.insert(all.data.end(), one.data.begin(), one.data.end());
    }
    return all;
  }

  void set_weights(std::size_t i, ConstTensorView values, const std::string& which) {
    const std::vector<Exposed> sets = sets_of(i, which);
    const ArrayAccess access(*executor_, *backend_);
    access.check(sets.front().name, values, {stacked(sets)});
    for (const Exposed& set : sets) {
      values.shape.extents = set.shape;
      access.write(set, values);
      executor_->repack(*set.operand.buffer);
      values.data = static_cast<const float*>(values.data) + set.operand.layout.extent.count();
    }
  }

  const std::string& route(std::size_t i) const { return program_.routes[deliveries_[i].connection]; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  const gsyn::Connection& first_set(std::size_t i) const { return model_.connections[deliveries_[i].connection]; }

  void plan(const std::vector<Layer>& layers, const PlanOptions& options) {
    std::vector<Halo> halos(layers.size());
    std::ranges::transform(layers, halos.begin(), halo_of);
    for (const gsyn::Connection& c : model_.connections) require_reach(c, layers[c.pre], halos[c.pre]);
    LoneGraph lone = lower_lone_deliveries(model_, halos);
    deliveries_ = std::move(lone.deliveries);
    program_ = build(model_, std::move(lone.graph), *backend_, options);
  }

  void bind(const std::vector<Layer>& layers) {
    for (std::size_t t = 0; t < program_.kernels.size(); ++t) bindings_.push_back(executor_->binding(t));
    for (const LoneDelivery& lone : deliveries_) {
      const gsyn::Connection& c = model_.connections[lone.connection];
      BorrowedBuffer& store = stores_.emplace_back("pre_store", float_bytes(layers[c.pre].store_size()));
      BorrowedBuffer& gsyn = gsyns_.emplace_back("post_gsyn", float_bytes(layers[c.post].gsyn_size()));
      for (Index t = lone.delivering.begin; t < lone.delivering.end; ++t) {
        const Task& task = program_.graph.tasks[t];
        Binding& binding = bindings_[t];
        binding.clock = reinterpret_cast<const Clock*>(executor_->address(lone.clock));
        if (!task.inputs.empty() && task.inputs[0].buffer == lone.store) store.add(binding.inputs[0].buffer);
        if (task.outputs[0].buffer == lone.gsyn) gsyn.add(binding.outputs[0].buffer);
      }
    }
  }

  void launch(Range tasks) const {
    for (Index t = tasks.begin; t < tasks.end; ++t) program_.kernels[t].launch(bindings_[t]);
  }

  // Only the first set has a bias.
  std::vector<Exposed> sets_of(std::size_t i, const std::string& which) const {
    const Index count = which == "weights" ? first_set(i).sets : 1;
    std::vector<Exposed> sets;
    sets.reserve(count);
    for (Index set = 0; set < count; ++set)
      sets.push_back(Exposed::of_connection(model_, program_.graph, deliveries_[i].connection + set, which));
    return sets;
  }

  static Extents stacked(const std::vector<Exposed>& sets) {
    Extents shape = sets.front().shape;
    if (sets.size() > 1) shape.insert(shape.begin(), std::ssize(sets));
    return shape;
  }

  std::shared_ptr<Backend> backend_;
  std::vector<std::string> warnings_;
  Group alone_;
  Model model_;
  Program program_;
  std::vector<LoneDelivery> deliveries_;
  std::optional<Executor> executor_;
  std::vector<Binding> bindings_;
  std::vector<BorrowedBuffer> stores_;
  std::vector<BorrowedBuffer> gsyns_;
};

namespace {

ConnectionGroup& unmoved(const std::shared_ptr<ConnectionGroup>& group) {
  if (!group) throw std::logic_error("this Connection was moved from");
  return *group;
}

}  // namespace

Connection::Connection(Context& context, const Layer& pre, const Layer& post, const Params& params)
    : group_(std::make_shared<ConnectionGroup>(
          context, pre == post ? std::vector{pre} : std::vector{pre, post}, params,
          [&](Value keys) { return with_one_connection(std::move(keys), pre, post); })),
      index_(0) {}

void Connection::deliver(const float* pre_store, float* post_gsyn) {
  unmoved(group_).deliver(index_, pre_store, post_gsyn);
}

void Connection::restart() { unmoved(group_).restart(index_); }

Values Connection::weights(const std::string& which) const { return unmoved(group_).weights(index_, which); }

void Connection::set_weights(const ConstTensorView& values, const std::string& which) {
  unmoved(group_).set_weights(index_, values, which);
}

const std::string& Connection::route() const { return unmoved(group_).route(index_); }

const std::vector<std::string>& Connection::warnings() const { return unmoved(group_).warnings(); }

std::map<std::string, Connection> connect(Context& context, const std::vector<Layer>& layers, const Params& params) {
  return ConnectionGroup::connections_of(std::make_shared<ConnectionGroup>(context, layers, params, std::identity()));
}

}  // namespace gsyn::embed
