// The network, with a row for each layer and above it one for each connection into it, so that no two labels can meet.
// Wires that skip a layer or lead back run in lanes on the left.

#include <fmt/core.h>
#include <yaml-cpp/binary.h>

#include <cctype>

#include "core/text.hpp"
#include "results/report/figures.hpp"
#include "results/report/html.hpp"
#include "results/report/style.hpp"

namespace gsyn::report {
namespace {

constexpr std::size_t most_layers = 300;
constexpr std::size_t most_connections = 600;
constexpr double box_height = 32;
constexpr double wire_row_height = 22;
constexpr double trunk_inset = 18;
constexpr double box_right = 640;
constexpr double type_column = 330;
constexpr double shape_column = 466;
constexpr double share_column = 664;
constexpr double time_column = 960;
constexpr double bar_length = 110;
constexpr double diagram_width = 1230;  // leaves room for 22 letters after the longest bar

struct Wire {
  const RunConnection* connection = nullptr;
  double y = 0;
  double exit_y = 0;                  // where it leaves its pre layer
  std::optional<std::size_t> lane{};  // none where it comes straight from the layer above
};

class Diagram {
 public:
  explicit Diagram(const Run& run) : run_(run) {
    place_rows();
    choose_lanes();
    for (const RunLayer& layer : run.layers) longest_time_ = std::max(longest_time_, layer.microseconds.value_or(0));
    for (const RunConnection& c : run.connections) longest_time_ = std::max(longest_time_, c.microseconds.value_or(0));
  }

  std::size_t layers() const { return tops_.size(); }
  std::size_t connections() const { return wires_.size(); }

  std::string svg() const {
    return fmt::format(
        R"(<div class="scroll"><svg class="diagram" viewBox="0 0 {} {}" role="img" aria-label="The network">{}</svg></div>)",
        diagram_width, height_, marks());
  }

  /// It has no column of times, and a background of its own for dark pages.
  std::string svg_file() const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" class="diagram" viewBox="-8 -8 {0} {1}" width="{0}" height="{1}" )"
        R"(style="min-width:0;background:#fff;font-family:system-ui,sans-serif"><style>{2}</style>{3}</svg>)",
        time_column, height_ + 16, style_sheet, marks());
  }

  std::string caption() const {
    std::string text;
    if (layers() < run_.layers.size() || connections() < run_.connections.size()) {
      text = fmt::format("Only the first {} and {} are drawn; run.json has all. ",
                         count_text(static_cast<Index>(layers()), "layer"),
                         count_text(static_cast<Index>(connections()), "connection"));
    }
    text += "Blue layers spike, and red connections inhibit.";
    if (!run_.steps) return text;
    return text +
           " Active is the share of a layer’s updates that gave activity, and a rate is in spikes per neuron and unit "
           "of time.";
  }

 private:
  std::string marks() const {
    std::string svg;
    const auto add_head = [&svg](double x, const char* text) {
      svg += fmt::format(R"(<text class="head" x="{}" y="8">{}</text>)", x, text);
    };
    add_head(type_column, "Type");
    add_head(shape_column, "Shape or route");
    if (run_.steps) add_head(share_column, "Active");
    if (run_.timed_steps > 0) add_head(time_column, "Time a step");
    for (const Wire& wire : wires_) svg += wire_marks(wire);
    for (std::size_t i = 0; i < layers(); ++i) svg += layer_marks(i);
    return svg;
  }

  void place_rows() {
    const std::size_t count = std::min(run_.layers.size(), most_layers);
    for (std::size_t layer = 0; layer < count; ++layer) {
      std::vector<std::size_t> incoming = run_.layers[layer].incoming;
      const auto is_from_above = [&](std::size_t i) { return run_.connections[i].pre + 1 == layer; };
      std::ranges::stable_sort(incoming, std::greater(), is_from_above);
      trunk_tops_.emplace_back();
      for (const std::size_t i : incoming) {
        if (run_.connections[i].pre >= count || wires_.size() == most_connections) continue;
        Wire& wire = wires_.emplace_back(Wire{&run_.connections[i], height_ + wire_row_height / 2 + 2});
        if (!is_from_above(i)) wire.lane = 0;
        if (!trunk_tops_.back()) trunk_tops_.back() = is_from_above(i) ? height_ : wire.y;
        height_ += wire_row_height;
      }
      tops_.push_back(height_ + 8);
      height_ = tops_.back() + box_height;
    }
    height_ += 2;
  }

  // Short wires take the inner lanes, which saves crossings.
  void choose_lanes() {
    std::vector<Wire*> around;
    for (Wire& wire : wires_) {
      const double top = tops_[wire.connection->pre];
      wire.exit_y = top + (wire.y < top ? 0.3 : 0.7) * box_height + (wire.connection->inhibits() ? -2 : 2);
      if (wire.lane) around.push_back(&wire);
    }
    std::ranges::stable_sort(around, {}, [](const Wire* wire) { return std::abs(wire->y - wire->exit_y); });
    std::vector<std::vector<const Wire*>> lanes;
    for (Wire* wire : around) {
      const auto is_in_the_way = [wire](const Wire* other) {
        return std::min(wire->y, wire->exit_y) <= std::max(other->y, other->exit_y) &&
               std::min(other->y, other->exit_y) <= std::max(wire->y, wire->exit_y);
      };
      wire->lane =
          std::ranges::find_if(lanes, [&](const auto& lane) { return std::ranges::none_of(lane, is_in_the_way); }) -
          lanes.begin();
      if (wire->lane == lanes.size()) lanes.emplace_back();
      lanes[*wire->lane].push_back(wire);
    }
    lane_width_ = std::min(14.0, 98 / static_cast<double>(std::max<std::size_t>(lanes.size(), 1)));
    box_left_ = 2 + lane_width_ * static_cast<double>(lanes.size());
  }

  static std::string cell(const char* kind, double x, double y, const std::string& text, std::size_t most_letters) {
    return fmt::format(R"(<text class="{}" x="{:.1f}" y="{}">{}</text>)", kind, x, y, escape(text, most_letters));
  }

  static std::string bar(const char* kind, double x, double y, double share) {
    return fmt::format(R"(<rect class="{}" x="{}" y="{}" width="{:.1f}" height="10" rx="2"/>)", kind, x, y - 5,
                       bar_length * std::min(share, 1.0));
  }

  std::string name_marks(const RunPart& part, double x, double y) const {
    // The font is the reader's, so the room for a letter is a guess: more for capitals and other scripts.
    const auto is_wide = [](unsigned char byte) { return byte > 0x7f || std::isupper(byte) != 0; };
    const double letter_width = 2 * std::ranges::count_if(part.name, is_wide) > std::ssize(part.name) ? 13 : 9.5;
    return cell("name", x, y, part.name, static_cast<std::size_t>((type_column - x) / letter_width) - 1) +
           cell("type", type_column, y, part.type, 17);
  }

  std::string time_marks(const RunPart& part, double y) const {
    const double time = part.microseconds.value_or(0);
    if (!part.within.empty() && time <= 0) return cell("cost", time_column, y, "within “" + part.within + "”", 30);
    if (time <= 0) return "";
    return bar("time", time_column, y, time / longest_time_) +
           cell("cost", time_column + bar_length * time / longest_time_ + 6, y,
                number_text(time) + " µs" + (part.within.empty() ? "" : " + fused work"), 22);
  }

  std::string wire_marks(const Wire& wire) const {
    const RunConnection& c = *wire.connection;
    const double trunk = box_left_ + trunk_inset;
    std::string svg = fmt::format(R"(<g class="connection{}"><title>{}</title>)", c.inhibits() ? " inhibitory" : "",
                                  escape(c.name + ": " + run_.layers[c.pre].name + " → " + run_.layers[c.post].name));
    if (wire.lane) {
      svg += fmt::format(R"(<path class="wire" d="M{:.1f} {:.1f}H{:.1f}V{}H{:.1f}"/>)", box_left_, wire.exit_y,
                         box_left_ - lane_width_ * static_cast<double>(*wire.lane + 1), wire.y, trunk);
    }
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{}" r="4"/>)", trunk, wire.y) + name_marks(c, trunk + 12, wire.y) +
           cell("route", shape_column, wire.y, c.route, 24);
    std::string remarks = c.learns() ? "learns" : "";
    if (c.route.ends_with("+events") && run_.steps)
      remarks += (remarks.empty() ? "" : "; ") + percent_text(c.event_share) + " by events";
    return svg + cell("remarks", share_column, wire.y, remarks, 40) + time_marks(c, wire.y) + "</g>";
  }

  std::string layer_marks(std::size_t i) const {
    const RunLayer& layer = run_.layers[i];
    const double y = tops_[i] + box_height / 2;
    const std::string fault = is_silent(layer) ? " silent" : (is_saturated(layer, run_.dt) ? " saturated" : "");
    std::string svg = fmt::format(
        R"(<g class="layer{}{}"><title>{}</title><rect class="box" x="{:.1f}" y="{}" width="{:.1f}" height="{}" rx="7"/>)",
        layer.spiking ? " spiking" : "", fault, escape(layer.name), box_left_, tops_[i], box_right - box_left_,
        box_height);
    if (trunk_tops_[i])
      svg += fmt::format(R"(<path class="trunk" d="M{:.1f} {}V{}h-3l3 4.5l3 -4.5h-3"/>)", box_left_ + trunk_inset,
                         *trunk_tops_[i], tops_[i] - 6);
    svg += name_marks(layer, box_left_ + 12, y) + cell("shape", shape_column, y, format_list(layer.shape), 26);
    if (const std::optional<double> share = layer.active_share) {
      // The share does not tell how many spikes a step had.
      const std::string rate =
          layer.spiking && layer.text("spikes") != "many" ? ", rate " + number_text(*share / run_.dt) : "";
      svg += bar("track", share_column, y, 1) + bar("share", share_column, y, *share) +
             cell("state", share_column + bar_length + 6, y,
                  percent_text(*share) + (fault.empty() ? rate : "," + fault), 28);
    }
    return svg + time_marks(layer, y) + "</g>";
  }

  const Run& run_;
  std::vector<double> tops_;
  std::vector<std::optional<double>> trunk_tops_;  // of the line on which each layer's connections meet
  std::vector<Wire> wires_;
  double height_ = 14;
  double lane_width_ = 0;
  double box_left_ = 0;
  double longest_time_ = 0;
};

std::string timing_text(const Run& run) {
  if (run.timed_steps == 0) return "No times were recorded; gsyn bench measures them.";
  double probes = 0;
  for (const RunProbe& probe : run.probes) probes += probe.microseconds.value_or(0);
  return fmt::format(
      "Times are estimated from {} of this run that had a timer after each task{}.{} Fused work counts within one "
      "part, and learning within its "
      "connection. Probes took {} µs more, apart from writing files.",
      count_text(run.timed_steps, "step"), run.ranks > 1 ? ", on rank 0" : "",
      run.on_gpu ? " The timer adds a few µs to each, so small parts add up to more than the whole." : "",
      number_text(probes));
}

}  // namespace

void draw_network(const Desk& desk) {
  const Run& run = desk.run;
  const Diagram diagram(run);
  desk.page.add(Figure{
      Topic::network,
      count_text(std::ssize(run.layers), "layer") + " and " + count_text(std::ssize(run.connections), "connection"),
      "run.json", diagram.svg(), diagram.caption() + " " + timing_text(run)});
}

std::string network_html(const Run& run) {
  const Diagram diagram(run);
  const std::string file = diagram.svg_file();
  return fmt::format(
      R"(<img alt="The network" style="max-width:100%" src="data:image/svg+xml;base64,{}"><p><small>{}</small></p>)",
      YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(file.data()), file.size()), diagram.caption());
}

}  // namespace gsyn::report
