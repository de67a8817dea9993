// The calls of a Simulation that go through the report's view of a run.

#include <fmt/core.h>

#include "core/text.hpp"
#include "gsyn/simulation.hpp"
#include "results/report/figures.hpp"
#include "results/report/report.hpp"

namespace gsyn::embed {
namespace {

std::vector<std::int64_t> recorded_neurons(const report::RunProbe& probe, const report::RunLayer& layer) {
  std::vector<std::int64_t> neurons;
  if (const Entry* list = probe.keys.entry("neurons")) {
    for (const Value& item : list->value.items) neurons.push_back(item.integer().value_or(0));
    if (!neurons.empty()) return neurons;
  }
  const report::Region region = report::region_of(probe, layer);
  const Index features = probe.text("features") == "first" ? region.shape.back() : 1;
  neurons.resize(region.neurons);
  for (Index place = 0; place < region.neurons; ++place) {
    std::int64_t& neuron = neurons[place % features * (region.neurons / features) + place / features];
    Index rest = place;
    Index stride = 1;
    for (std::size_t axis = layer.shape.size(); axis-- > 0;) {
      neuron += (region.origin[axis] + rest % region.shape[axis]) * stride;
      rest /= region.shape[axis];
      stride *= layer.shape[axis];
    }
  }
  return neurons;
}

}  // namespace

RecordAxes Simulation::record_axes(const std::string& probe) const {
  const report::Run parsed = report::parse_run(report(), resolved_params());
  const auto found = std::ranges::find(parsed.probes, probe, &report::RunProbe::name);
  if (found == parsed.probes.end() || found->type != "record")
    throw InputError(fmt::format("there is no record probe {}", quote(probe)));
  return {found->flag("sequence") ? std::nullopt : report::period_of(*found),
          recorded_neurons(*found, parsed.layer(found->text("layer")))};
}

std::string Simulation::report_html(const std::string& report, const std::string& resolved_params,
                                    const std::optional<std::string>& output) {
  report::Run parsed = report::parse_run(report, resolved_params);
  if (output) {
    parsed.folder = *output;
    parsed.files = report::read_run(*output).files;
  }
  return report::draw_report(parsed).html;
}

std::string Simulation::network_html(const std::string& report, const std::string& resolved_params) {
  return report::network_html(report::parse_run(report, resolved_params));
}

}  // namespace gsyn::embed
