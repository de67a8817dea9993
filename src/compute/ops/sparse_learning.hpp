#pragma once

// The ops from which rules for listed synapses are made. Each visits only the synapses that activity reaches, and one
// thread takes a synapse through the whole batch.

#include "compute/ops/learning.hpp"
#include "compute/ops/sparse.hpp"
#include "compute/ops/synapse_statements.hpp"
#include "compute/ops/update.hpp"
#include "compute/ops/weight_norm.hpp"

namespace gsyn {

/// Adds two sums over the batch for each synapse: `on_post` · pre trace · post to the output `of_posts`, and
/// `on_arrival` · pre · post trace to `of_arrivals`. The pre side is as old as the synapse's delay. Without post
/// traces, the second sum takes the post activity.
struct CorrelateSynapses {
  static constexpr std::string_view name = "correlate_synapses";

  enum Input : std::size_t { by_pre, by_post, pre_history, pre_traces, post_history, post_traces };
  enum Output : std::size_t { of_posts, of_arrivals, weights };

  Sparse synapses;
  double on_post = 0;
  double on_arrival = 0;
  bool per_element = false;  ///< whether the outputs have an array for each element, in place of the sum
  bool counts = false;       ///< whether the second sum only counts the arrivals
  /// If set, the sums change the weights at once. Two distinct outputs then stand for soft bounds.
  std::optional<ChangeWeights> change{};

  void describe(OpTraits& traits) const;

  struct Body;
  Body body(const Binding& io) const;
};

struct CorrelateSynapses::Body {
  ActiveSynapses arrivals;
  ActiveSynapses posts;
  const float* pre_traces;
  const float* post_traces;
  float* of_posts;
  float* of_arrivals;
  float* weights;
  double on_post;
  double on_arrival;
  bool per_element;
  bool counts;
  ChangeWeights change;
  const Clock* clock;

  /// Each kernel starts with this.
  GSYN_HOST_DEVICE void set_step(Index step) {
    for (ActivityHistory* history : {&arrivals.history, &posts.history}) *history = history->at(history->memory, step);
  }

  GSYN_HOST_DEVICE void at_arrival(Index age, Index pre, Index link) const {
    const SynapseTable::Link to = arrivals.table.links()[link];
    correlate(age, pre, to.partner, to.place);
  }

  /// It leaves out the synapses that `at_arrival` takes.
  GSYN_HOST_DEVICE void at_post(Index post, Index link) const {
    const SynapseTable::Link from = posts.table.links()[link];
    const Index age = posts.table.delay_of(link);
    const std::uint32_t flags = arrivals.flags(age, 0, from.partner / ActivityHistory::word_bits);
    if ((flags >> from.partner % ActivityHistory::word_bits & 1U) == 0) correlate(age, from.partner, post, from.place);
  }

 private:
  GSYN_HOST_DEVICE void correlate(Index age, Index pre, Index post, Index place) const {
    const ActivityHistory& pres = arrivals.history;
    double gain = 0;
    double loss = 0;
    for (Index element = 0; element < clock->live_batch; ++element) {
      const double arrived = pres.values(age, element)[pre];
      const double fired = posts.history.values(0, element)[post];
      if (on_post != 0 && fired != 0) gain += pre_traces[pres.frame(age, element) * pres.neurons + pre] * fired;
      const Index traced = posts.history.frame(0, element) * posts.history.neurons + post;
      if (arrived != 0) loss += counts ? 1 : arrived * (post_traces != nullptr ? post_traces[traced] : fired);
      if (!per_element) continue;
      add(element * arrivals.table.synapses + place, gain, loss);
      gain = loss = 0;
    }
    if (per_element) return;
    if (weights == nullptr) return add(place, gain, loss);
    const auto first = static_cast<float>(on_post * gain);
    const float weight = weights[place];
    weights[place] = change.bounded(
        weight + (of_posts == of_arrivals ? static_cast<float>(on_arrival * loss + first)
                                          : change.softened(weight, first, static_cast<float>(on_arrival * loss))));
  }

  GSYN_HOST_DEVICE void add(Index i, double gain, double loss) const {
    if (gain != 0) of_posts[i] = static_cast<float>(on_post * gain + of_posts[i]);
    if (loss != 0) of_arrivals[i] = static_cast<float>(on_arrival * loss + of_arrivals[i]);
  }
};

inline CorrelateSynapses::Body CorrelateSynapses::body(const Binding& io) const {
  const auto side = [&](bool post) {
    ActiveSynapses active = synapses.active_by(post, io.inputs[pre_history].extent().n);
    active.table = active.table.at(io.inputs[post ? by_post : by_pre].buffer);
    active.history = active.history.at(io.input(post ? post_history : pre_history).buffer, 0);
    active.unites_batch = true;
    return active;
  };
  return {side(false),
          side(true),
          io.input(pre_traces).buffer,
          io.input(post_traces).buffer,
          io.output(of_posts).buffer,
          io.output(of_arrivals).buffer,
          change ? io.output(weights).buffer : nullptr,
          on_post,
          on_arrival,
          per_element,
          counts,
          change.value_or(ChangeWeights{}),
          io.clock};
}

/// Runs a user's statements on each synapse that activity arrives at, or whose post neuron is active. The elements of
/// the batch take their turns in order.
///
/// The step's one channel is the time since the synapse's last event. Its first state is the weight, and its activity
/// is what the synapse sends. The outputs other than the weights have an array for each element.
struct SynapseStatements {
  static constexpr std::string_view name = "synapse_statements";

  enum Input : std::size_t { table, history, first_coefficient };
  /// `sent` is absent on the post side.
  enum Output : std::size_t { sent, times, weights, first_state = weights };

  Sparse synapses;
  bool on_post = false;
  Update step;
  SynapseTime time{};

  void describe(OpTraits& traits) const;

  /// Its history stands at step 0.
  ActiveSynapses active(const Binding& io) const {
    ActiveSynapses found = synapses.active_by(on_post, io.inputs[history].extent().n);
    return {found.table.at(io.inputs[table].buffer), found.history.at(io.input(history).buffer, 0), !on_post, true};
  }
};

/// A portable op that brings the weights in each row of a table to a norm. Input: the table. Outputs: the weights and,
/// where it takes two passes, some doubles for each row.
struct NormaliseSynapses {
  static constexpr std::string_view name = "normalise_synapses";

  enum class Pass { both, measure, scale };

  WeightNorm norm;
  bool clips = false;  ///< whether it sets negative weights to 0 instead
  bool by_post = true;
  SynapseTable table;
  Pass pass = Pass::both;
  /// Ranks can only add, so each tile's largest size has a place of its own.
  Index tile = 0;
  Index tiles = 1;

  GSYN_HOST_DEVICE Index sum_count() const { return 3 + tiles; }
  void describe(OpTraits& traits) const;

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct NormaliseSynapses::Body {
  NormaliseSynapses op;
  SynapseTable table;
  float* weights;
  double* shared_sums;

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index neuron, const Team& team) const {
    const auto for_each_weight = [&, row = table.row(neuron)](const auto& visit) {
      for (Index i = row.begin + team.member; i < row.end; i += Team::size) visit(weights[table.links()[i].place]);
    };
    if (op.clips) return for_each_weight([](float& w) { w = w < 0 ? 0 : w; });
    WeightSums sums;
    if (op.pass != Pass::scale) {
      for_each_weight([&sums](double w) { sums.add(w); });
      sums = sums.over(team);
    }
    if (op.pass == Pass::both) return for_each_weight(op.norm.map(sums));
    double* shared = shared_sums + neuron * op.sum_count();
    if (op.pass == Pass::scale) {
      sums = {shared[0], shared[1], shared[2]};
      for (Index i = 0; i < op.tiles; ++i) sums.largest = std::fmax(sums.largest, shared[3 + i]);
      return for_each_weight(op.norm.map(sums));
    }
    if (team.member != 0) return;
    shared[0] = sums.count;
    shared[1] = sums.sum;
    shared[2] = sums.squares;
    for (Index i = 0; i < op.tiles; ++i) shared[3 + i] = i == op.tile ? sums.largest : 0;
  }
};

template <class Device>
void NormaliseSynapses::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.teams(table.rows, 1 + 4 * table.synapses / table.rows,
               Body{*this, table.at(io.inputs[0].buffer), io.output(0).buffer, io.optional_output<double>(1).buffer});
}

}  // namespace gsyn
