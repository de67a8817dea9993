// The errors, norms and controllers around a sparse code take less time than their launches. Each such task moves up
// to the latest one that it can share a Chain with, as long as it passes nothing that it depends on.

#include "compiler/passes/passes.hpp"
#include "compute/ops/chain.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

constexpr Index longest_move = 64;

// Monitors are only added to, and have no extent.
bool is_array(const Operand& operand) { return operand.buffer && operand.layout.present(); }

bool runs_always(const Task& task) { return task.when.period == 1; }
bool follows_samples(const Task& task) { return traits_of(task.op).equations != nullptr; }

// Whether `test` holds for two operands on one buffer, of which either task writes its own.
template <class Test>
bool any_hazard(const Task& first, const Task& second, const Test& test) {
  const auto meet = [&](const std::vector<Operand>& written, const std::vector<Operand>& used) {
    return std::ranges::any_of(written, [&](const Operand& a) {
      return std::ranges::any_of(used,
                                 [&](const Operand& b) { return a.buffer && a.buffer == b.buffer && test(a, b); });
    });
  };
  return meet(first.outputs, second.inputs) || meet(second.outputs, first.inputs) ||
         meet(first.outputs, second.outputs);
}

std::size_t place_of(const std::vector<Operand>& operands, const Operand& operand) {
  return std::ranges::find_if(operands, [&](const Operand& other) { return other.is_same(operand); }) -
         operands.begin();
}

// The last `leading` members belong to the next step.
Task chain_of(const Tasks& members, std::size_t leading = 0) {
  Task task{{}, {}, {}, {}, {}, members[0].owner};
  const auto add = [](std::vector<Operand>& operands, const Operand& operand) {
    if (place_of(operands, operand) == operands.size()) operands.push_back(operand);
  };
  for (const Task& member : members) {
    for (const Operand& output : member.outputs) add(task.outputs, output);
    if (follows_samples(member)) task.draw_schedule = member.draw_schedule;
    if (std::ranges::count(task.joins, member.owner->name, &Part::name) == 0) task.joins.push_back(member.owner);
  }
  for (const Task& member : members) {
    for (const Operand& input : member.inputs) {
      if (place_of(task.outputs, input) == task.outputs.size()) add(task.inputs, input);
    }
  }
  std::vector<Operand> all = task.inputs;
  append(all, task.outputs);
  Chain chain;
  for (const Task& member : members) {
    Chain::Member& own = chain.members.emplace_back(
        Chain::Member{member.op, {}, {}, member.blend, member.when.period, member.when.phase});
    own.lead = chain.members.size() + leading > members.size() ? 1 : 0;
    for (const Operand& input : member.inputs) own.inputs.push_back(place_of(all, input));
    for (const Operand& output : member.outputs) own.outputs.push_back(place_of(all, output));
  }
  task.op = chain;
  return task;
}

// A loop finds and projects its error while a chain still works out its time step.
void overlap_chains(Graph& graph, const Stage& stage) {
  for (Task& step : std::span(graph.tasks).subspan(stage.tasks.begin, stage.tasks.size())) {
    if (const std::optional<CodingStep> op = traits_of(step.op).coding; !op || !op->loop) continue;
    const Task first_part{{},
                          {step.inputs.begin(), step.inputs.begin() + CodingStep::inputs_per_error},
                          {step.outputs[CodingStep::error], step.outputs[CodingStep::reconstruction]}};
    for (Index i = stage.tasks.begin; i < stage.tasks.end; ++i) {
      const Task& task = graph.tasks[i];
      if (traits_of(task.op).is_chain &&
          !any_hazard(task, first_part, [](const auto&... /*operands*/) { return true; }))
        step.overlaps.push_back(i);
    }
  }
}

class Chainer {
 public:
  Chainer(const Graph& graph, const Router& router) : graph_(graph), router_(router) {}

  void add(const Task& task) {
    const Index first =
        can_chain({task}) ? std::max<Index>(std::ssize(launches_) - longest_move, 0) : std::ssize(launches_);
    for (Index i = std::ssize(launches_) - 1; i >= first; --i) {
      Tasks& members = launches_[i];
      members.push_back(task);
      if (can_chain(members)) return;
      members.pop_back();
      if (std::ranges::any_of(members, [&](const Task& earlier) { return must_precede(earlier, task); })) break;
    }
    launches_.push_back({task});
  }

  // Within a window, a step's last chain takes the next step's first along.
  void append_to(Tasks& tasks) const {
    const auto [head, tail] = ends();
    for (Index i = 0; i < std::ssize(launches_); ++i) {
      const Tasks& members = launches_[i];
      // An end must round alike on every step, wherever the windows lie.
      tasks.push_back(members.size() > 1 || i == head || i == tail ? chain_of(members) : members[0]);
      if (i == head) tasks.back().in_window = Task::Steps::first;
      if (i != tail) continue;
      tasks.back().in_window = Task::Steps::last;
      Tasks both = members;
      append(both, launches_[head]);
      tasks.push_back(chain_of(both, launches_[head].size()));
      tasks.back().in_window = Task::Steps::all_but_last;
      tasks.back().joins.clear();
    }
  }

 private:
  // The first and the last launch that every step has, if the first can join the last of the step before.
  std::pair<Index, Index> ends() const {
    constexpr std::pair<Index, Index> none{-1, -1};
    const auto is_regular = [](const Tasks& members) { return std::ranges::any_of(members, runs_always); };
    const auto head = std::ranges::find_if(launches_, is_regular);
    if (std::ranges::count_if(launches_, is_regular) < 2) return none;
    const auto tail = std::find_if(launches_.rbegin(), launches_.rend(), is_regular).base() - 1;
    Tasks passed;
    for (auto launch = launches_.begin(); launch != launches_.end(); ++launch) {
      if (launch < head || launch > tail) append(passed, *launch);
    }
    Tasks both = *tail;
    for (const Task& task : *head) {
      const auto has_frames = [](const Operand& operand) { return operand.layout.frame != 0; };
      both.push_back(task);
      if (std::ranges::any_of(task.inputs, has_frames) || std::ranges::any_of(task.outputs, has_frames) ||
          std::ranges::any_of(passed, [&](const Task& other) { return must_precede(other, task); }) || !can_chain(both))
        return none;
    }
    return {head - launches_.begin(), tail - launches_.begin()};
  }

  bool must_precede(const Task& earlier, const Task& later) const {
    const auto is_no_monitor = [this](const Operand& a, const Operand& /*b*/) { return a.buffer != graph_.monitors; };
    return earlier.is_message || any_hazard(earlier, later, is_no_monitor);
  }

  bool may_join(const Task& task) const {
    if (task.is_message || task.changes_weights || task.owner == nullptr || task.outputs.empty() ||
        (task.when.period > 1 && (task.when.on_resume || task.when.on_save)))
      return false;
    const std::optional<DeliverId> id = task.delivers ? graph_.connections[*task.delivers].deliver : std::nullopt;
    return !id || router_.may_absorb(graph_.delivers[*id], router_.own_route());
  }

  // All but the last are known to form a chain, if there are several.
  bool can_chain(const Tasks& members) const {
    const Task& last = members.back();
    const auto differ = [](const Operand& a, const Operand& b) { return is_array(a) && !a.is_same(b); };
    const auto suits = [&](const Task& other) {
      return may_join(other) && !any_hazard(other, last, differ) &&
             (other.draw_schedule == last.draw_schedule || !follows_samples(other) || !follows_samples(last));
    };
    if (!std::ranges::all_of(members, suits)) return false;
    const Task chain = chain_of(members);
    return (members.size() == 1 || std::ranges::any_of(members, runs_always)) &&
           router_.route_of(chain.op, signature_of(chain, Precision::float32, 1));
  }

  const Graph& graph_;
  const Router& router_;
  std::vector<Tasks> launches_;
};

}  // namespace

void chain_tasks(Graph& graph, const Target& target) {
  const auto has_code = [&graph](const Stage& stage) {
    return !stage.is_blocked &&
           std::ranges::any_of(stage.scans, [&graph](ScanId i) { return graph.scans[i].is_sparse_code; });
  };
  if (!target.options().fusion || std::ranges::none_of(graph.stages, has_code)) return;
  const Tasks old = std::move(graph.tasks);
  graph.tasks.assign(old.begin(), old.begin() + graph.stages.front().tasks.begin);
  const auto move = [&](Range& range, bool chains) {
    const std::span tasks = std::span(old).subspan(range.begin, range.size());
    range.begin = std::ssize(graph.tasks);
    Chainer chainer(graph, target.router());
    for (const Task& task : tasks) chains ? chainer.add(task) : graph.tasks.push_back(task);
    chainer.append_to(graph.tasks);
    range.end = std::ssize(graph.tasks);
  };
  for (Stage& stage : graph.stages) move(stage.tasks, has_code(stage));
  move(graph.initial_tasks, false);
  for (const Stage& stage : graph.stages) overlap_chains(graph, stage);
  // What is written a step ahead must outlast the tasks in between.
  for (const Task& task : graph.tasks) {
    for (const Operand& output : task.outputs) {
      if (task.in_window == Task::Steps::first && output.buffer) graph.buffers[*output.buffer].is_temporary = false;
    }
  }
}

}  // namespace gsyn
