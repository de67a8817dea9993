#include "cudakernels/coding/tiling.hpp"

#include <cmath>

#include "compute/ops/coding_step.hpp"

namespace gsyn::cuda {
namespace {

// These keep every position within a sample, and within shared memory, in an int.
constexpr Index largest_sample = Index{1} << 28;
constexpr Index longest_kernel = 256;
constexpr Index most_features = Index{1} << 13;
// These keep the unrolled code short.
constexpr int longest_run = 8;
constexpr int most_overlaps = 32;

// The rates are those of an H200.
class Estimate {
 public:
  Estimate(const Card& card, const CodingTiling& tiling, Index batch)
      : t_(tiling),
        blocks_(static_cast<double>(batch * tiling.tiles() * tiling.blocks())),
        multiprocessors_(card.multiprocessors) {
    if (t_.work != CodingWork::reconstruct) add_projection();
    if (t_.work != CodingWork::project) add_reconstruction();
  }

  double cycles() const {
    const double turns = std::ceil(blocks_ / multiprocessors_);
    const double bytes_a_cycle = std::min(48.0, 30 * multiprocessors_ / std::min(blocks_, multiprocessors_));
    const double products = std::max(steps_ * 1.75 * t_.cells, (4096 * steps_ + bytes_) / bytes_a_cycle);
    const double others = instructions_ / std::min(80, (turns > 1 ? t_.residents : 1) * t_.threads / 4);
    const double alone =
        std::max(products, product_waits_) + 0.2 * std::min(products, product_waits_) + others + waits_;
    if (t_.residents == 1 || turns == 1) return turns * alone;
    return turns * std::max(alone / 2, std::max(products, others) + 0.5 * std::min(products, others));
  }

 private:
  static constexpr double latency = 600;

  // Memory moves eight floats at once.
  double footprint_bytes() const {
    return 4.0 * t_.y.footprint * t_.x.footprint * std::max(t_.chunk, std::min(t_.depth, 8));
  }

  void add_products(int jobs, int products, int steps, int batch) {
    steps_ += 1.0 * jobs * products * steps;
    product_waits_ += 1.0 * pieces_in(jobs, t_.warpgroups) * products * pieces_in(steps, std::max(batch, 1)) *
                      std::max(latency, 1.5 * t_.cells * batch + 200);
  }

  void add_projection() {
    const int chunks = pieces_in(t_.chunks, t_.slices);
    const int jobs = t_.work == CodingWork::both ? t_.project_jobs : std::min(t_.project_jobs, t_.warpgroups);
    add_products(jobs, chunks, t_.project_steps, t_.project_batch());
    const double per_pixel = t_.work == CodingWork::both ? 40 + 8 * t_.y.overlaps * t_.x.overlaps : 20;
    instructions_ +=
        chunks * (100.0 * t_.threads + per_pixel * t_.footprint + 60.0 * t_.window_rows * t_.groups * core_side) +
        25.0 * t_.cells * jobs * product_rows;
    bytes_ += chunks * footprint_bytes() + 8.0 * t_.cells * jobs * product_rows;
    waits_ += latency * (2 + 0.5 * chunks + t_.passes + (t_.slices > 1 ? 3 + t_.slices : 0));
  }

  void add_reconstruction() {
    // A warpgroup without a job waits for the others.
    const int jobs =
        t_.residents > 1 ? pieces_in(t_.reconstruct_jobs, t_.warpgroups) * t_.warpgroups : t_.reconstruct_jobs;
    add_products(jobs, t_.run, t_.reconstruct_steps, t_.reconstruct_batch());
    instructions_ += 8.0 * t_.cells * t_.features + 2.0 * t_.slots * t_.line_rows * core_side +
                     t_.footprint * (25.0 + 3 * t_.runs * std::min(t_.x.reach, t_.x.tile));
    bytes_ += 2 * footprint_bytes();
    if (t_.work == CodingWork::both) return;
    bytes_ += 2 * t_.code_bytes;
    waits_ += 2 * latency + t_.code_bytes / 16.0;
  }

  const CodingTiling& t_;
  double blocks_;
  double multiprocessors_;
  // Of one thread block.
  double steps_ = 0;
  double bytes_ = 0;  // beside the weights
  double product_waits_ = 0;
  double instructions_ = 0;
  double waits_ = 0;
};

bool fits(const Card& card, const CodingTiling& t) {
  const bool projects = t.work != CodingWork::reconstruct;
  const bool reconstructs = t.work != CodingWork::project;
  // A loop's tiles publish the error, so their footprints must cover it.
  const auto covers = [](const CodingAxis& axis) {
    return axis.kernel >= axis.stride && (axis.tiles - 1) * axis.pitch + axis.footprint >= axis.length + axis.padding;
  };
  return t.residents * (t.shared_bytes() + CodingTiling::static_shared_bytes) <= card.shared_bytes &&
         (!projects || t.project_batch() >= std::min(t.project_steps, t.passes > 1 ? 1 : 2)) &&
         (!reconstructs || (t.reconstruct_batch() >= 1 && t.passes * t.cells <= t.registers() + 1 &&
                            t.y.overlaps * t.x.overlaps <= most_overlaps)) &&
         Index{t.tiles()} * t.y.footprint * t.x.footprint * t.depth <= 4 * largest_sample &&
         (t.work != CodingWork::both || (covers(t.y) && covers(t.x)));
}

// A number of its own, and the powers of two below it.
std::vector<int> up_to(int most) {
  std::vector<int> numbers;
  for (int number = 1; number < most; number *= 2) numbers.push_back(number);
  numbers.push_back(most);
  return numbers;
}

class Search {
 public:
  Search(const Card& card, CodingWork work, const Dims& code, const Dims& error, Index errors)
      : card_(card), work_(work), code_(code), depth_(static_cast<int>(error.f)), errors_(static_cast<int>(errors)) {}

  void try_tile(const CodingAxis& y, const CodingAxis& x) {
    for (const int chunk : work_ == CodingWork::both ? std::vector{depth_} : up_to(depth_)) {
      if (Index{y.footprint} * x.footprint * chunk > card_.shared_bytes) return;
      if (work_ == CodingWork::project) {
        for (const int slices : up_to(errors_ * pieces_in(depth_, chunk))) try_threads(y, x, chunk, slices, y.reach);
        continue;
      }
      for (int run = 1; run <= (x.tile > core_side ? 1 : std::min(y.reach, longest_run)); ++run)
        try_threads(y, x, chunk, 1, pieces_in(y.reach, run));
    }
  }

  const std::optional<CodingChoice>& best() const { return best_; }

 private:
  void try_threads(const CodingAxis& y, const CodingAxis& x, int chunk, int slices, int runs) {
    for (const auto& [warpgroups, residents] : {std::pair(2, 1), {2, 2}, {3, 1}, {4, 1}}) {
      const CodingTiling tiling(CodingCut{work_, y, x, static_cast<int>(code_.f), depth_, errors_, chunk, warpgroups,
                                          residents, slices, runs});
      if (!fits(card_, tiling)) continue;
      const double cycles = Estimate(card_, tiling, code_.n).cycles();
      if (!best_ || cycles < best_->cycles) best_ = {tiling, cycles};
    }
  }

  const Card& card_;
  CodingWork work_;
  Dims code_;
  int depth_;
  int errors_;
  std::optional<CodingChoice> best_;
};

CodingAxis axis_of(const WindowAxis& window, Index cells, Index length, int tile) {
  return CodingAxis(AxisCut{static_cast<int>(cells), static_cast<int>(length), static_cast<int>(window.kernel),
                            static_cast<int>(window.stride), static_cast<int>(window.padding), tile});
}

}  // namespace

std::optional<CodingChoice> CodingChoice::best(const Card& card, CodingWork work, const Window& window,
                                               const Dims& code, const Dims& error, Index errors) {
  const auto is_small = [](const WindowAxis& axis) {
    return std::max({axis.kernel, axis.stride, axis.padding}) <= longest_kernel;
  };
  if (!is_planar(window, error) || code.z != 1 || std::max(code.f, error.f) > most_features ||
      std::max(code.per_sample(), error.per_sample()) > largest_sample ||
      window.y().span(code.y) * window.x().span(code.x) > largest_sample || !std::ranges::all_of(window.axes, is_small))
    return std::nullopt;
  Search search(card, work, code, error, errors);
  for (const int rows : {2, 4, 8, 16}) {
    search.try_tile(axis_of(window.y(), code.y, error.y, rows), axis_of(window.x(), code.x, error.x, core_side));
    search.try_tile(axis_of(window.y(), code.y, error.y, 1), axis_of(window.x(), code.x, error.x, rows * core_side));
  }
  return search.best();
}

}  // namespace gsyn::cuda
