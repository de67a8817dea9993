#pragma once

// Boils a recording of any length down to what a plot can show.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace gsyn::report {

inline constexpr Index most_bins = 480;
inline constexpr Index most_rows = 192;

/// What the frames of a recording, counted from 0, stand for on the x axis.
struct Timeline {
  std::string label;
  std::string noun;  ///< for a frame
  double first = 1;
  double interval = 1;

  /// With a frame after every `period` steps.
  static Timeline of_steps(double dt, Index period = 1);
  static Timeline of_samples() { return {"sample, in the order shown", "sample", 0, 1}; }
  double at(double frame) const { return first + frame * interval; }
};

/// Frames from `begin` to before `end`, in bins of equal width. The last may be short.
struct Bins {
  Index begin = 0;
  Index end = 0;
  Index width = 1;

  static Bins over(Index frames) { return {0, frames, std::max<Index>(ceil_div(frames, most_bins), 1)}; }
  /// One for each of the last frames.
  static Bins last(Index frames, Index count = most_bins) { return {std::max<Index>(frames - count, 0), frames, 1}; }
  Index size() const { return ceil_div(end - begin, width); }
  Index of(Index frame) const { return (frame - begin) / width; }
  Index start(Index bin) const { return begin + bin * width; }
  Index frames_in(Index bin) const { return std::min(width, end - start(bin)); }
};

/// Of the finite values among some.
struct Summary {
  double sum = 0;
  Index count = 0;
  Index not_finite = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  void add(double value) {
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
      ++not_finite;
      return;
    }
    sum += value;
    ++count;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  void add(const Summary& other);
  double mean() const { return count > 0 ? sum / static_cast<double>(count) : std::nan(""); }
};

struct Point {
  double x = 0;
  double mean = 0;
  double least = 0;
  double most = 0;
};

struct Curve {
  std::string name;
  std::vector<Point> points;

  Curve without_band() const;
};

/// Values over time.
class Series {
 public:
  explicit Series(const Bins& bins) : bins_(bins), values_(bins.size()), frames_(bins.size()) {}

  /// Takes a number or a Summary.
  template <class Sample>
  void add(Index frame, const Sample& sample) {
    const Index bin = bins_.of(frame);
    values_[bin].add(sample);
    frames_[bin].add(static_cast<double>(frame));
  }
  Summary whole() const;
  /// A point for each bin that has values, at the mean of its frames.
  Curve curve(std::string name, const Timeline& timeline) const;

 private:
  Bins bins_;
  std::vector<Summary> values_;
  std::vector<Summary> frames_;
};

/// Some of the neurons over time. Row r is neuron r · stride.
struct Raster {
  Bins bins;
  Index neurons = 1;
  Index stride = 1;
  Index rows = 1;
  std::vector<double> cells;

  Raster(const Bins& columns, Index all_neurons, Index features);
  /// One that gives at most so many rows. It shares no factor with the features, so that the rows meet all of them.
  static Index stride_for(Index neurons, Index features, Index most);
  double& at(Index row, Index bin) { return cells[row * bins.size() + bin]; }
  /// "All 100 neurons", or "One in 23 of the 4,096 neurons"
  std::string rows_text() const;
};

}  // namespace gsyn::report
