// Inputs beside what a model makes of them.

#include "results/report/figures.hpp"
#include "results/report/html.hpp"
#include "results/report/recording.hpp"

namespace gsyn::report {
namespace {

// Where a layer takes something off an input, the connection that shows it that input.
const RunConnection* shown_input(const Run& run, const RunLayer& layer) {
  const RunConnection* shown = nullptr;
  for (const std::size_t i : layer.incoming) {
    const RunConnection& c = run.connections[i];
    if (c.inhibits()) continue;
    if (shown != nullptr || c.type != "identity" || !run.layers[c.pre].is_input()) return nullptr;
    shown = &c;
  }
  return layer.incoming.size() > 1 ? shown : nullptr;
}

// Whether its activity is exactly this step's input less the rest.
bool is_plain_error(const Run& run, const RunLayer& layer, const RunConnection& shown) {
  return layer.type == "linear" && shown.number("scale") == 1.0 && shown.number("weighting").value_or(1) == 1 &&
         shown.text("delay") == "0" && run.layers[shown.pre].number("phase") < layer.number("phase");
}

// It is taken off that input, or else it comes from running a connection backwards.
bool reconstructs(const Run& run, const RunLayer& layer, const RunLayer& input) {
  if (layer.spiking || layer.is_input() || layer.shape != input.shape || shown_input(run, layer) != nullptr)
    return false;
  return std::ranges::any_of(run.connections, [&](const RunConnection& c) {
    if (&run.layers[c.post] == &layer) return c.type.ends_with("transpose");
    const RunConnection* shown =
        &run.layers[c.pre] == &layer && c.inhibits() ? shown_input(run, run.layers[c.post]) : nullptr;
    return shown != nullptr && &run.layers[shown->pre] == &input;
  });
}

bool watches_activity(const RunProbe& probe) {
  return (probe.type == "record" && probe.text("variable") == "activity") ||
         (probe.type == "pvp" && !probe.text("layer").empty());
}

void add_pairs(const Desk& desk, const std::string& files, Recording& inputs, Recording& outputs, bool are_errors) {
  constexpr Index most_pairs = 6;
  constexpr Index longest_side = 92;
  const auto [starts, which] = outputs.last_images(most_pairs);
  std::array<std::vector<Tile>, 3> rows;
  Summary squares;
  Summary squared_errors;
  for (const Index start : starts) {
    Tile input = read_tile(inputs.values, start, *inputs.image_layout(), 0, longest_side);
    Tile output = read_tile(outputs.values, start, *outputs.image_layout(), 0, longest_side);
    Tile difference = input;
    for (std::size_t i = 0; i < input.values.size(); ++i) {
      difference.values[i] -= output.values[i];
      squares.add(std::pow(input.values[i], 2));
      squared_errors.add(std::pow((are_errors ? output : difference).values[i], 2));
    }
    if (are_errors) std::swap(output, difference);
    const Summary range = input.summary();
    const double half = (range.most - range.least) / 2;
    input.colours = output.colours = {Palette::grey, range.least, range.most};
    difference.colours = {Palette::two_way, -half, half};
    rows[0].push_back(std::move(input));
    rows[1].push_back(std::move(output));
    rows[2].push_back(std::move(difference));
  }
  std::vector<Tile> tiles;
  for (const std::vector<Tile>& row : rows) tiles.insert(tiles.end(), row.begin(), row.end());
  std::string caption = "From the top: the input, its reconstruction and the error, on the input’s scale. " + which;
  if (are_errors) caption += "The reconstruction is the input less layer “" + outputs.layer.name + "”. ";
  if (const ImageLayout layout = *inputs.image_layout(); layout.channels > 1 && !layout.is_colour())
    caption += "Only the first feature is drawn. ";
  if (squares.sum > 0)
    caption +=
        "The relative L2 error of these pixels is " + number_text(std::sqrt(squared_errors.sum / squares.sum)) + ".";
  const std::string title = "Reconstructions of " + inputs.layer.name;
  desk.page.add(Figure{Topic::reconstructions, title, files, draw(tiles, std::ssize(starts), title), caption});
}

}  // namespace

bool draw_reconstruction(const Desk& desk, const RunProbe& probe, const std::string& file) {
  const Run& run = desk.run;
  if (!watches_activity(probe)) return false;
  Recording outputs(run, probe, file);
  if (outputs.frames == 0 || !outputs.image_layout()) return false;
  const RunConnection* shown = shown_input(run, outputs.layer);
  for (const RunProbe& other : run.probes) {
    const auto agree = [&](const char* key) { return other.text(key) == probe.text(key); };
    if (!watches_activity(other) || other.type != probe.type ||
        !std::ranges::all_of(std::array{"every", "sequence", "from", "interval"}, agree))
      continue;
    const RunLayer& input = run.layer(other.text("layer"));
    const bool are_errors =
        shown != nullptr && &run.layers[shown->pre] == &input && is_plain_error(run, outputs.layer, *shown);
    if (!input.is_input() || !(are_errors || reconstructs(run, outputs.layer, input))) continue;
    std::optional<Recording> inputs;
    try {
      inputs.emplace(run, other, file_of(other));
    } catch (const InputError&) {
      continue;  // That probe's own turn names the fault.
    }
    // In a run under way, one file may be ahead.
    outputs.frames = std::min(outputs.frames, inputs->frames);
    if (inputs->region != outputs.region || inputs->sample_frames != outputs.sample_frames || outputs.frames == 0)
      continue;
    add_pairs(desk, file_of(other) + ", " + file, *inputs, outputs, are_errors);
    return true;
  }
  return false;
}

}  // namespace gsyn::report
