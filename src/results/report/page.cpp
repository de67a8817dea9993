#include "results/report/page.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "results/report/html.hpp"
#include "results/report/style.hpp"

namespace gsyn::report {
namespace {

// Escaped text has at most 3 kB, so the two lists and the header add less than 1.5 MB to the figures.
constexpr std::size_t most_figure_bytes = 8'000'000;
constexpr std::size_t most_figures = 240;
constexpr std::size_t most_findings = 40;
constexpr std::size_t most_left_out = 200;

struct TopicNames {
  const char* id;
  const char* heading;
};

TopicNames names_of_topic(Topic topic) {
  static constexpr std::array<TopicNames, 11> names{{{"training", "Training"},
                                                     {"network", "Network"},
                                                     {"rates", "Firing rates"},
                                                     {"spikes", "Spikes"},
                                                     {"potentials", "Potentials and states"},
                                                     {"weights", "Weights"},
                                                     {"reconstructions", "Reconstructions"},
                                                     {"energy", "Energy"},
                                                     {"accuracy", "Accuracy"},
                                                     {"activity", "Activity"},
                                                     {"sweep", "Sweep"}}};
  return names.at(static_cast<std::size_t>(topic));
}

std::string finding_item(const char* level, const std::string& heading, const std::string& text) {
  return fmt::format("<li class=\"{}\"><b>{}</b> {}</li>\n", level, heading, escape(text));
}

std::string status_item(const Run& run) {
  const std::string what = run.sweep_runs ? "sweep" : "run";
  if (run.status == "done") return "";
  if (run.status == "failed")
    return finding_item("alarm", "Failed", run.sweep_runs ? "Some runs did not finish." : run.error);
  if (run.status == "running")
    return finding_item("", "Unfinished", "The " + what + " was still going when this page was made.");
  if (run.status == "killed")
    return finding_item("", "Unfinished",
                        "The " + what + " left no end and no longer holds its folder, so it was probably killed.");
  return finding_item("", "Unfinished", "The " + what + " was interrupted, and --resume goes on with it.");
}

std::string facts_html(const Run& run) {
  std::string html;
  const auto add = [&html](const char* name, const std::string& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, escape(value, 80));
  };
  if (run.sweep_runs) {
    add("Runs", count_text(*run.sweep_runs));
    return html;
  }
  const std::string planned = run.steps_planned ? count_text(*run.steps_planned) : "";
  if (run.steps) add("Steps", count_text(*run.steps) + (run.steps_planned > run.steps ? " of " + planned : ""));
  if (!run.steps && run.steps_planned) add("Steps planned", planned);
  if (run.resumed_after > 0) add("Resumed after step", count_text(run.resumed_after));
  add("dt", fmt::format("{:g}", run.dt));
  add("Batch", count_text(run.batch));
  double neurons = 0;
  for (const RunLayer& layer : run.layers) neurons += static_cast<double>(layer.neurons);
  add("Neurons", number_text(neurons));
  add("Device", run.device + (run.ranks > 1 ? ", on each of " + count_text(run.ranks, "rank") : ""));
  add("Precision", run.precision);
  if (run.seconds && run.steps > run.resumed_after) {
    add(run.resumed_after > 0 ? "Time since resuming" : "Time", number_text(*run.seconds) + " s");
    add("A step", number_text(1e6 * *run.seconds / static_cast<double>(*run.steps - run.resumed_after)) + " µs");
  }
  const auto scored =
      std::ranges::find_if(run.probes, [](const RunProbe& probe) { return probe.accuracy.has_value(); });
  if (scored != run.probes.end()) add("Accuracy", percent_text(*scored->accuracy));
  return html;
}

std::string time_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::string text(32, '\0');
  text.resize(gmtime_r(&now, &parts) != nullptr ? std::strftime(text.data(), text.size(), "%F at %R UTC", &parts) : 0);
  return text;
}

}  // namespace

void Page::add(Figure figure) {
  const TopicNames names = names_of_topic(figure.topic);
  const bool is_first = std::ranges::count(figures_, figure.topic, &std::pair<Topic, std::string>::first) == 0;
  std::string html = fmt::format(
      "<figure class=\"{}\"{}><p class=\"topic\"><b>{}</b><span>{}</span></p><h2>{}</h2>{}"
      "<figcaption>{}</figcaption></figure>\n",
      names.id, is_first ? fmt::format(" id=\"{}\"", names.id) : "", names.heading, escape(figure.file),
      escape(figure.title), figure.html, escape(figure.caption));
  is_full_ = is_full_ || figure_bytes_ + html.size() > most_figure_bytes || figures_.size() == most_figures;
  if (is_full_) return leave_out(std::move(figure.file), no_room);
  figure_bytes_ += html.size();
  figures_.emplace_back(figure.topic, std::move(html));
}

void Page::add(Finding finding) {
  if (found_.emplace(finding.kind, finding.subject).second) findings_.push_back(std::move(finding));
}

void Page::leave_out(std::string file, std::string reason) {
  if (left_out_.empty() || left_out_.back() != std::pair(file, reason))
    left_out_.emplace_back(std::move(file), std::move(reason));
}

std::string Page::findings_html(const Run& run) const {
  static constexpr std::array headings{"Silent", "Saturated", "Not learning", "Not finite", "Partly silent"};
  std::vector<Finding> sorted = findings_;
  std::ranges::stable_sort(sorted, {}, &Finding::kind);
  std::string html = status_item(run);
  // Each kind has its share of the list, so that many silent layers do not hide a saturated one.
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::ranges::upper_bound(sorted, first->kind, {}, &Finding::kind);
    const Index shown = std::min<Index>(end - first, most_findings / headings.size());
    const char* heading = headings.at(static_cast<std::size_t>(first->kind));
    const char* level = first->kind == Finding::Kind::partly_silent ? "" : "alarm";
    for (Index i = 0; i < shown; ++i) html += finding_item(level, heading, first[i].text);
    std::string others;
    for (auto other = first + shown; other != end; ++other) others += (others.empty() ? "" : ", ") + other->subject;
    if (!others.empty()) html += finding_item(level, heading, count_text(end - first - shown) + " more: " + others);
    first = end;
  }
  if (!run.sweep_runs && !run.steps) {
    html += finding_item("", "Not counted",
                         "Activity and times are saved when a run ends, so only the probes can tell of silent or "
                         "saturated layers.");
  } else if (!run.sweep_runs && sorted.empty()) {
    html += finding_item("fine", "Active", "No layer is silent or saturated.");
  }
  if (!left_out_.empty()) {
    html += fmt::format("<li><b>Not drawn</b> <a href=\"#left-out\">{}, named at the end.</a></li>\n",
                        count_text(std::ssize(left_out_), "file"));
  }
  return html;
}

std::string Page::figures_html() const {
  std::map<Topic, std::string> topics;
  for (const auto& [topic, html] : figures_) topics[topic] += html;
  std::string links;
  std::string all;
  for (const auto& [topic, html] : topics) {
    links += fmt::format("<a href=\"#{}\">{}</a>", names_of_topic(topic).id, names_of_topic(topic).heading);
    all += html;
  }
  return fmt::format("<nav>{}</nav>\n<main>\n{}{}</main>\n", topics.size() > 1 ? links : "", all, left_out_html());
}

std::string Page::left_out_html() const {
  if (left_out_.empty()) return "";
  std::string rows;
  for (std::size_t i = 0; i < std::min(left_out_.size(), most_left_out); ++i)
    rows +=
        fmt::format("<tr><td>{}</td><td>{}</td></tr>\n", escape(left_out_[i].first, 255), escape(left_out_[i].second));
  if (left_out_.size() > most_left_out)
    rows += fmt::format("<tr><td colspan=\"2\">and {} more</td></tr>\n", left_out_.size() - most_left_out);
  return "<section id=\"left-out\"><h2>Not drawn</h2><table>\n" + rows + "</table></section>\n";
}

std::string Page::html(const Run& run) const {
  const std::filesystem::path model(run.model);
  // Many a model is called just that, in a folder with a better name.
  const std::string title =
      escape((model.stem() == "model" ? model.parent_path().filename() / model.filename() : model.filename()).string());
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
      "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{0} · gsyn report</title>\n<style>{1}</style>\n</head>\n<body>\n"
      "<header><h1>{0}<small class=\"{2}\">{3}</small></h1>\n<dl>{4}</dl></header>\n"
      "<ul id=\"findings\">\n{5}</ul>\n{6}<footer>From a run of {7}{8}. This page was made on {9}.</footer>\n"
      "</body>\n</html>\n",
      title, style_sheet, run.status == "done" || run.status == "failed" ? run.status : "", escape(run.status, 20),
      facts_html(run), findings_html(run), figures_html(), escape(run.model),
      run.version.empty() ? "" : " by gsyn " + escape(run.version, 20), time_now());
}

}  // namespace gsyn::report
