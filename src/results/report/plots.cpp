#include "results/report/plots.hpp"

#include <fmt/core.h>

#include "results/report/html.hpp"

namespace gsyn::report {
namespace {

constexpr double plot_left = 66;
constexpr double plot_top = 8;
constexpr double plot_width = most_bins;

// Maps values to places along one side of the plot.
struct Axis {
  double low = 0;
  double high = 1;
  double start = 0;
  double length = 1;  // negative where it runs upwards
  bool whole = false;

  double place(double value) const { return start + (value - low) / (high - low) * length; }

  std::vector<double> ticks() const {
    const double rough = (high - low) / std::clamp(std::abs(length) / 36, 2.0, 6.0);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double factor = rough <= 2 * power ? 2 : (rough <= 5 * power ? 5 : 10);
    const double gap = std::max(power * (rough <= 1.2 * power ? 1 : factor), whole ? 1.0 : 0.0);
    std::vector<double> found;
    for (int i = 0; i < 10; ++i) {
      const double tick = (std::ceil(low / gap) + i) * gap;
      if (tick <= high) found.push_back(tick + 0.0);
    }
    return found;
  }
};

// A flat curve still needs a range around it.
Axis axis_over(double low, double high, double start, double length) {
  const double size = std::max(std::abs(low), std::abs(high));
  if (high - low > 1e-4 * size) return {low, high, start, length};
  return size > 0 ? Axis{low - size / 10, high + size / 10, start, length} : Axis{0, 1, start, length};
}

std::string tick_text(double value) {
  const double size = std::abs(value);
  if (size >= 1000 && size < 1e8 && value == std::round(value)) return count_text(std::llround(value));
  return fmt::format("{:.9g}", value);
}

std::string framed(const Axis& x, const Axis& y, const std::string& x_label, const std::string& y_label,
                   const std::string& content) {
  const double height = std::abs(y.length);
  const double bottom = plot_top + height;
  std::string svg = fmt::format(R"(<svg class="plot" viewBox="0 0 566 {}" role="img" aria-label="{} by {}">)",
                                bottom + (x_label.empty() ? 22 : 38), escape(y_label), escape(x_label));
  for (const double tick : y.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{0} {1:.1f}h{2}"/><text class="y" x="{3}" y="{1:.1f}">{4}</text>)",
                       plot_left - 3, y.place(tick), plot_width + 3, plot_left - 6, tick_text(tick));
  }
  for (const double tick : x.ticks()) {
    svg += fmt::format(R"(<path class="axis" d="M{0:.1f} {1}v4"/><text class="x" x="{0:.1f}" y="{2}">{3}</text>)",
                       x.place(tick), bottom, bottom + 16, tick_text(tick));
  }
  return svg + content +
         fmt::format(R"(<path class="axis" d="M{} {}V{}h{}"/><text class="label" x="{}" y="{}">{}</text>)"
                     R"svg(<text class="label" transform="translate(10 {}) rotate(-90)">{}</text></svg>)svg",
                     plot_left, plot_top, bottom, plot_width, plot_left + plot_width / 2, bottom + 33, escape(x_label),
                     plot_top + height / 2, escape(y_label, 32));
}

std::string curve_marks(const Curve& curve, std::size_t number, const Axis& x, const Axis& y) {
  constexpr std::size_t most_dots = 32;
  const auto vertex = [&](double at, double value) {
    return fmt::format("{:.1f},{:.1f} ", x.place(at), y.place(value));
  };
  std::string line;
  std::string upper;
  std::string lower;
  std::string dots;
  for (const Point& point : curve.points) {
    line += vertex(point.x, point.mean);
    upper += vertex(point.x, point.most);
    lower.insert(0, vertex(point.x, point.least));
    if (curve.points.size() <= most_dots)
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", x.place(point.x), y.place(point.mean));
  }
  const std::string band = upper == line ? "" : fmt::format(R"(<polygon points="{}{}"/>)", upper, lower);
  return fmt::format(R"(<g class="c{}">{}<polyline points="{}"/>{}</g>)", number, band, line, dots);
}

std::string stretched(const Picture& picture) {
  return fmt::format(R"(<image x="{}" y="{}" width="{}" height="{}" preserveAspectRatio="none" href="{}"/>)", plot_left,
                     plot_top, plot_width, most_rows, picture.data_url());
}

// A few spikes of one pixel each would be hard to see, so they get a stroke on top.
std::string spike_marks(const Raster& raster) {
  constexpr Index most_marks = 1500;
  if (std::ssize(raster.cells) - std::ranges::count(raster.cells, 0.0) > most_marks) return "";
  const Index columns = raster.bins.size();
  if (3 * columns <= most_bins) return "";
  const auto middle = [](Index i, Index count) { return (static_cast<double>(i) + 0.5) / static_cast<double>(count); };
  std::string path;
  for (Index i = 0; i < std::ssize(raster.cells); ++i) {
    if (!(raster.cells[i] > 0)) continue;
    path += fmt::format("M{:.1f} {:.1f}v3", plot_left + plot_width * middle(i % columns, columns),
                        plot_top + most_rows * middle(i / columns, raster.rows) - 1.5);
  }
  return fmt::format(R"(<path class="spike" d="{}"/>)", path);
}

}  // namespace

std::string draw(const LinePlot& plot) {
  Summary across;
  Summary up;
  for (const Curve& curve : plot.curves) {
    for (const Point& point : curve.points) {
      across.add(point.x);
      up.add(point.least);
      up.add(point.most);
    }
  }
  if (up.count == 0 || across.count == 0) return R"(<p class="empty">No finite values.</p>)";
  if (plot.from_zero) up.add(0.0);
  if (plot.threshold) up.add(*plot.threshold);
  const double margin = (up.most - up.least) / 25;
  const Axis x = across.most > across.least ? Axis{across.least, across.most, plot_left, plot_width}
                                            : axis_over(across.least, across.most, plot_left, plot_width);
  const Axis y =
      axis_over(up.least == 0 ? 0 : up.least - margin, up.most + margin, plot_top + plot.height, -plot.height);
  std::string marks;
  std::string legend;
  for (std::size_t i = 0; i < plot.curves.size(); ++i) {
    marks += curve_marks(plot.curves[i], i, x, y);
    legend += fmt::format(R"(<span><i class="c{}"></i>{}</span>)", i, escape(plot.curves[i].name, 40));
  }
  if (plot.threshold) {
    marks +=
        fmt::format(R"(<path class="threshold" d="M{} {:.1f}h{}"/>)", plot_left, y.place(*plot.threshold), plot_width);
    legend += R"(<span><i class="threshold"></i>threshold</span>)";
  }
  return framed(x, y, plot.x_label, plot.y_label, marks) +
         (plot.curves.size() > 1 || plot.threshold ? R"(<p class="legend">)" + legend + "</p>" : "");
}

std::string draw(const Raster& raster, const Timeline& timeline, const Colours& colours, bool marks_spikes) {
  const Bins& bins = raster.bins;
  Picture picture(raster.rows, bins.size());
  std::ranges::transform(raster.cells, picture.pixels.begin(), [&](double value) { return colours.of(value); });
  const Axis x{timeline.at(static_cast<double>(bins.begin) - 0.5),
               timeline.at(static_cast<double>(bins.start(bins.size())) - 0.5), plot_left, plot_width,
               timeline.interval >= 1};
  const auto stride = static_cast<double>(raster.stride);
  const Axis y{-stride / 2, (static_cast<double>(raster.rows) - 0.5) * stride, plot_top, most_rows, true};
  return framed(x, y, timeline.label, "neuron", stretched(picture) + (marks_spikes ? spike_marks(raster) : ""));
}

std::string draw(const Picture& picture, const std::string& x_label, Index columns, const std::string& y_label,
                 Index rows) {
  return framed({-0.5, static_cast<double>(columns) - 0.5, plot_left, plot_width, true},
                {-0.5, static_cast<double>(rows) - 0.5, plot_top, most_rows, true}, x_label, y_label,
                stretched(picture));
}

std::string colour_key(const Colours& colours, const std::string& label, bool clipped) {
  constexpr Index shades = 65;
  Picture strip(1, shades);
  for (Index i = 0; i < shades; ++i)
    strip.at(0, i) = colours.of(std::lerp(colours.least, colours.most, static_cast<double>(i) / (shades - 1)));
  return fmt::format(R"(<p class="legend"><span>{}</span><span>{}<img class="key" alt="to" src="{}">{}</span></p>)",
                     escape(label), number_text(colours.least), strip.data_url(),
                     number_text(colours.most) + (clipped ? " or more" : ""));
}

}  // namespace gsyn::report
