#include <fmt/core.h>

#include "compiler/training/parameters.hpp"
#include "compiler/training/passes.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

using equations::Wanted;

[[noreturn]] void refuse(const char* kind, const Part& part, const std::string& reason) {
  throw InputError(part.location, fmt::format("{} {} cannot be trained: {}", kind, quote(part.name), reason));
}

bool is_trained(const Unrolling& unrolling, const Deliver& deliver) {
  const auto has_gradient = [&unrolling](const Operand& values) {
    return unrolling.gradient_of(values).buffer.has_value();
  };
  return has_gradient(deliver.bias) || std::ranges::any_of(deliver.task.inputs, has_gradient);
}

bool is_differentiated_input(const Unrolling& unrolling, ScanId i) {
  return unrolling.training.host && unrolling.training.host->differentiated_inputs.contains(i);
}

// Those that both follow from something trained and lead to the loss.
void find_needs(Unrolling& unrolling) {
  const Graph& graph = unrolling.graph;
  std::vector<bool> follows(graph.scans.size());
  std::vector<bool> leads(graph.scans.size());
  for (const ScanGroup& group : unrolling.groups) {
    const bool any = std::ranges::any_of(group.scans, [&](ScanId i) {
      return unrolling.has_trained_parameters(i) || is_differentiated_input(unrolling, i) ||
             std::ranges::any_of(unrolling.scans[i].paths, [&](const Path& path) {
               return follows[path.pre] || is_trained(unrolling, graph.delivers[path.deliver]);
             });
    });
    for (const ScanId i : group.scans) follows[i] = any;
  }
  for (const ScanId i : unrolling.training.judged_layers()) leads[i] = true;
  for (auto group = unrolling.groups.rbegin(); group != unrolling.groups.rend(); ++group) {
    if (std::ranges::none_of(group->scans, [&leads](ScanId i) { return leads[i]; })) continue;
    for (const ScanId i : group->scans) {
      unrolling.scans[i].needs_gradient = follows[i];
      for (Path& path : unrolling.scans[i].paths) {
        leads[path.pre] = true;
        path.passes_gradient = follows[path.pre];
      }
    }
  }
}

void check_path(const Unrolling& unrolling, const Path& path) {
  const Deliver& deliver = unrolling.graph.delivers[path.deliver];
  const OpTraits traits = traits_of(deliver.task.op);
  if (path.passes_gradient && !deliver.adjoint && !traits.product)
    refuse("connection", *deliver.owner, fmt::format("no gradient passes through a {}", deliver.owner->type));
  if (unrolling.gradient_of(deliver.weights).buffer && !traits.pairing && !traits.listed_synapses && !traits.batch_norm)
    refuse("connection", *deliver.owner,
           fmt::format("the weights of a {} have no gradient; list it under frozen", deliver.owner->type));
}

bool can_pool_gradient(const Unrolling& unrolling, ScanId i) {
  const Graph& graph = unrolling.graph;
  const std::optional<DeliverId> pooling = graph.scans[i].pooling;
  if (!pooling || graph.delivers[*pooling].pooling->pool.last_tie_wins || unrolling.update_of(i).special->draws())
    return false;
  if (std::ranges::count(unrolling.training.judged_layers(), i) > 0) return false;
  const auto is_other_way = [&](const Path& path) {
    return path.passes_gradient && path.pre == i && path.deliver != *pooling;
  };
  const Stream& pooled = graph.streams[graph.delivers[*pooling].scan];
  return keeps_packed(unrolling, pooled) && std::ranges::none_of(unrolling.scans, [&](const UnrolledScan& scan) {
           return std::ranges::any_of(scan.paths, is_other_way);
         });
}

void differentiate_scan(Unrolling& unrolling, ScanId i) {
  const Graph& graph = unrolling.graph;
  const Scan& scan = graph.scans[i];
  UnrolledScan& own = unrolling.scans[i];
  Wanted wanted{std::vector(scan.channels.size(), Wanted::Channel::no), {}, scan.discrete_states};
  if (scan.trained != nullptr) wanted.coefficients = trained_coefficients(unrolling, i);
  for (const Path& path : own.paths) {
    check_path(unrolling, path);
    const Deliver& deliver = graph.delivers[path.deliver];
    if (path.passes_gradient || is_trained(unrolling, deliver))
      wanted.channels[deliver.channel] =
          own.held_channels[deliver.channel] ? Wanted::Channel::summed : Wanted::Channel::each_step;
  }
  if (scan.relays && wanted.channels == std::vector{Wanted::Channel::each_step, Wanted::Channel::no}) return;

  const Update forward = unrolling.update_of(i);
  Update backward = forward;
  backward.general = backward.special = std::make_shared<const equations::Step>(
      with_location(scan.owner->location, fmt::format("layer {} cannot be trained", quote(scan.owner->name)),
                    [&] { return differentiate(*forward.special, wanted, unrolling.training.surrogate); }));
  if (std::max(backward.general->channel_count, backward.general->state_count()) > UpdateGradient::most_operands)
    refuse("layer", *scan.owner, "its trained parameters take part in too many terms");
  for (const Path& path : own.paths) {
    const Deliver& deliver = graph.delivers[path.deliver];
    if (wanted.channels[deliver.channel] != Wanted::Channel::no &&
        !backward.general->writes(scan.states.size() + deliver.channel))
      refuse("layer", *scan.owner,
             fmt::format("its activity has no gradient for what {} delivers", quote(deliver.owner->name)));
  }
  own.gradient = {forward, backward, graph.streams[i].extent,
                  scan.start_values.value_or(std::vector<float>(scan.states.size()))};
  own.pools_gradient = can_pool_gradient(unrolling, i);
  if (own.pools_gradient) own.gradient->pool = graph.delivers[*scan.pooling].pooling->pool.window.kernel();
}

}  // namespace

void differentiate(Unrolling& unrolling) {
  find_needs(unrolling);
  for (ScanId i = 0; i < unrolling.scans.size(); ++i) {
    if (unrolling.scans[i].needs_gradient && !unrolling.training.validates && !is_differentiated_input(unrolling, i))
      differentiate_scan(unrolling, i);
  }
}

}  // namespace gsyn
