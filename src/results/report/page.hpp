#pragma once

#include <set>
#include <string>
#include <vector>

#include "results/report/run.hpp"

namespace gsyn::report {

/// In the order of the page.
enum class Topic {
  training,
  network,
  rates,
  spikes,
  potentials,
  weights,
  reconstructions,
  energy,
  accuracy,
  activity,
  sweep
};

/// Only `html` is markup. The rest is plain text, which the page escapes.
struct Figure {
  Topic topic = Topic::activity;
  std::string title;
  std::string file;
  std::string html;
  std::string caption;
};

/// Something that the reader should know first.
struct Finding {
  enum class Kind { silent, saturated, not_learning, not_finite, partly_silent };

  Kind kind = Kind::silent;
  std::string subject;
  std::string text;
};

/// Collects what the report shows, within the limit on its size.
class Page {
 public:
  /// Once it is full, a figure is only named.
  void add(Figure figure);
  bool is_full() const { return is_full_; }
  /// Only the first of a kind about a subject counts.
  void add(Finding finding);
  void leave_out(std::string file, std::string reason);
  std::string html(const Run& run) const;

  static constexpr const char* no_room = "the page has no room for more figures";

 private:
  std::string findings_html(const Run& run) const;
  std::string figures_html() const;
  std::string left_out_html() const;

  std::vector<std::pair<Topic, std::string>> figures_;
  std::size_t figure_bytes_ = 0;
  bool is_full_ = false;
  std::set<std::pair<Finding::Kind, std::string>> found_;
  std::vector<Finding> findings_;
  std::vector<std::pair<std::string, std::string>> left_out_;
};

}  // namespace gsyn::report
