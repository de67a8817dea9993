#include "compiler/driver/lone_deliveries.hpp"

#include <algorithm>

#include "compiler/lowering/lower.hpp"
#include "compiler/passes/task_list.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

class LoneWriter {
 public:
  LoneWriter(const Model& model, std::span<const Halo> halos) : model_(model), lone_{lower(model, model), {}} {
    for (ScanId i = 0; i < halos.size(); ++i)
      add_store(i, {graph_.buffers.add(0), DataStore(model.extent_of(i), halos[i]).interior()});
    for (Edge& edge : graph_.edges) {
      edge.store = edge.stream;
      edge.storage = graph_.scans[edge.stream].fires ? Storage::spikes : Storage::real;
    }
    graph_.setup.insert(graph_.setup.begin(), tick(graph_.started, graph_.clocks));
  }

  LoneGraph write() {
    for (std::size_t i = 0; i < model_.connections.size(); ++i) {
      if (model_.connections[i].set == 0) lone_.deliveries.push_back(write_delivery(i));
    }
    return std::move(lone_);
  }

 private:
  StoreId add_store(ScanId stream, const Operand& interior) {
    graph_.stores.emplace_back(Store{stream}).values = interior;
    return graph_.stores.size() - 1;
  }

  Task tick(BufferId started, BufferId clock) const {
    return {graph_.tick, {{graph_.schedules, {}}}, {{started, {}}, {clock, {}}}};
  }

  const Deliver& deliver_of(std::size_t connection) const {
    return graph_.delivers[graph_.connections[connection].deliver.value()];
  }

  // The history has the halo too, since only the host knows what belongs there. Returns all of it.
  Operand delay(std::size_t first, Index longest) {
    const Connection& c = model_.connections[first];
    const Operand now = graph_.locate(deliver_of(first).task.inputs[0]);
    const Dims& extent = now.layout.extent;
    const Operand history =
        graph_.buffers.add_tensor(Layout::flat(checked_count(std::array{longest, extent.count()})).extent, c);
    const Operand slot = history.with(Layout::nhwc(extent));
    const Ring ring{longest};
    for (std::size_t i = first; i < first + c.sets; ++i) {
      const Connection& set = model_.connections[i];
      if (set.delay == 0) continue;
      const Operand frame = graph_.buffers.add_tensor(extent, c);
      tasks_.add({RingRead{ring, set.delay}, {slot}, {frame}});
      const StoreId copy = add_store(c.pre, frame.with(c.lowered.reach.strip_from(frame.layout)));
      for (Edge& edge : graph_.edges) {
        if (edge.owner == &set) edge.store = copy;
      }
    }
    tasks_.add({RingWrite{ring}, {now}, {slot}});
    return history;
  }

  LoneDelivery write_delivery(std::size_t first) {
    const Connection& c = model_.connections[first];
    const std::span sets(&c, c.sets);
    const Index longest = std::ranges::max_element(sets, {}, &Connection::delay)->delay;
    LoneDelivery lone{first,        {tasks_.size()}, {}, *graph_.stores[c.pre].values.buffer, graph_.buffers.add(0),
                      graph_.clocks};
    if (longest > 0 || c.lowered.follows_clock || graph_.connections[first].history.buffer) {
      lone.clock = graph_.buffers.add(sizeof(Clock));
      tasks_.add(tick(graph_.buffers.add(sizeof(Index)), lone.clock));
    }
    std::vector<Operand> kept;
    if (longest > 0)
      kept.push_back(with_location(c.location, quote(c.declared_name()), [&] { return delay(first, longest); }));
    Operand channel{lone.gsyn, Layout::nhwc(model_.extent_of(c.post))};
    channel.layout.offset = static_cast<Index>(c.channel) * channel.layout.extent.count();
    for (std::size_t i = first; i < first + c.sets; ++i) {
      tasks_.add(deliver_of(i).preparation);
      tasks_.deliver(deliver_of(i), channel, 1, {});
      append(kept, {graph_.connections[i].trace, graph_.connections[i].history});
    }
    lone.restarting.begin = lone.delivering.end = tasks_.size();
    for (const Operand& operand : kept) {
      if (operand.buffer) tasks_.add({Fill{0}, {}, {operand}});
    }
    tasks_.add(synapse_starts(c, graph_.connections[first]));
    lone.restarting.end = tasks_.size();
    return lone;
  }

  const Model& model_;
  LoneGraph lone_;
  Graph& graph_ = lone_.graph;
  TaskList tasks_{graph_};
};

}  // namespace

LoneGraph lower_lone_deliveries(const Model& model, std::span<const Halo> halos) {
  return LoneWriter(model, halos).write();
}

}  // namespace gsyn
