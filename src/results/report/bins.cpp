#include "results/report/bins.hpp"

#include <fmt/core.h>

#include <numeric>

#include "results/report/html.hpp"

namespace gsyn::report {

Timeline Timeline::of_steps(double dt, Index period) {
  const double interval = dt * static_cast<double>(period);
  return {dt == 1 ? "step" : "time", period == 1 ? "step" : "frame", interval, interval};
}

void Summary::add(const Summary& other) {
  sum += other.sum;
  count += other.count;
  not_finite += other.not_finite;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
}

Curve Curve::without_band() const {
  Curve line = *this;
  for (Point& point : line.points) point.least = point.most = point.mean;
  return line;
}

Summary Series::whole() const {
  Summary all;
  for (const Summary& bin : values_) all.add(bin);
  return all;
}

Curve Series::curve(std::string name, const Timeline& timeline) const {
  Curve curve{std::move(name), {}};
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Summary& bin = values_[i];
    if (bin.count > 0) curve.points.push_back({timeline.at(frames_[i].mean()), bin.mean(), bin.least, bin.most});
  }
  return curve;
}

Raster::Raster(const Bins& columns, Index all_neurons, Index features)
    : bins(columns),
      neurons(all_neurons),
      stride(stride_for(neurons, features, most_rows)),
      rows(ceil_div(neurons, stride)),
      cells(rows * bins.size()) {}

Index Raster::stride_for(Index neurons, Index features, Index most) {
  Index stride = ceil_div(neurons, most);
  while (neurons > features && std::gcd(stride, features) > 1) ++stride;
  return stride;
}

std::string Raster::rows_text() const {
  if (neurons == 1) return "The one neuron";
  return stride == 1 ? "All " + count_text(neurons, "neuron")
                     : fmt::format("One in {} of the {}", count_text(stride), count_text(neurons, "neuron"));
}

}  // namespace gsyn::report
