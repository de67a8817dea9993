#include "runtime/engine/tap.hpp"

#include <bit>

#include "compute/ops/measure.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// A tile's figures travel with the number of its neurons behind them.
constexpr Index counted_figures = Measure::figure_count + 1;
constexpr Index stretch_neurons = Index{1} << 18;

OpTraits reduction_of(const Watch& watch) { return watch.reduction ? traits_of(watch.reduction->op) : OpTraits{}; }

// The figures of two tiles together, into the first.
void join_figures(std::span<double> all, std::span<const float> more) {
  const double known = all[Measure::figure_count];
  const double added = more[Measure::figure_count];
  if (known == 0 || added == 0) {
    if (known == 0) std::ranges::copy(more, all.begin());
    return;
  }
  const double share = added / (known + added);
  const double gap = more[Measure::mean] - all[Measure::mean];
  const auto square = [](double value) { return value * value; };
  all[Measure::deviation] = std::sqrt((1 - share) * square(all[Measure::deviation]) +
                                      share * square(more[Measure::deviation]) + share * (1 - share) * square(gap));
  all[Measure::mean] += share * gap;
  all[Measure::minimum] = std::min<double>(all[Measure::minimum], more[Measure::minimum]);
  all[Measure::maximum] = std::max<double>(all[Measure::maximum], more[Measure::maximum]);
  all[Measure::l2] = std::hypot(all[Measure::l2], double{more[Measure::l2]});
  for (const int sum : {Measure::l0, Measure::l1, Measure::energy, Measure::figure_count}) all[sum] += more[sum];
}

// Calls visit(place, flags) for the words that are not 0, which are few.
template <class Visit>
void for_each_set(std::span<const float> words, const Visit& visit) {
  constexpr Index together = 16;
  for (Index first = 0; first < std::ssize(words); first += together) {
    const Index end = std::min(first + together, std::ssize(words));
    std::uint32_t any = end - first < together ? 1 : 0;
    for (Index i = 0; end - first == together && i < together; ++i)
      any |= std::bit_cast<std::uint32_t>(words[first + i]);
    for (Index i = first; any != 0 && i < end; ++i) {
      if (words[i] != 0) visit(i, static_cast<unsigned>(words[i]));
    }
  }
}

}  // namespace

void Tap::add(QueueMirror mirror) {
  const Watch& watch = observation_->watches[lines_.size()];
  Shard shard = watch.shard;
  if (reduction_of(watch).gives_figures) {
    shard = Shard::all_of({counted_figures}, shard.is_owner)
                .stacked(model_->coords.split.tiles(), model_->coords.index(~batch_axis), 1)
                .stacked(model_->whole_batch, model_->elements().begin, model_->elements().size());
  }
  lines_.push_back({&watch, std::move(mirror), Collector(*ranks_, shard), reduction_of(watch).gives_figures,
                    reduction_of(watch).gives_flags});
}

void Tap::open(const CreateFile& create) {
  is_open_ = true;
  if (ranks_->is_root()) sink_ = observation_->open(create);
}

void Tap::drain(Range steps) {
  if (!is_open_) return;
  const Range frames = lines_.front().mirror.frames(steps);
  for (Index number = frames.begin; number < frames.end; ++number)
    pass_on(number, lines_.front().mirror.step_of(number));
  if (frames.size() > 0) attempt([this] { sink_->flush(); });
}

std::vector<float> Tap::figures_of(const Line& line, Index number) const {
  const std::span<const float> own = line.mirror.frame(number);
  std::vector<float> counted;
  for (Index first = 0; first < std::ssize(own); first += Measure::figure_count) {
    counted.insert(counted.end(), own.begin() + first, own.begin() + first + Measure::figure_count);
    counted.push_back(static_cast<float>(line.watch->extent.per_sample()));
  }
  std::vector<double> joined(ranks_->is_root() ? model_->whole_batch * counted_figures : 0);
  line.collector.stream(counted, [&](const Slab& slab) {
    for (Index i = 0; i < std::ssize(slab.values); i += counted_figures) {
      const Index element = (slab.first + i) / counted_figures / model_->coords.split.tiles();
      join_figures(std::span(joined).subspan(element * counted_figures, counted_figures),
                   slab.values.subspan(i, counted_figures));
    }
  });
  std::vector<float> figures;
  for (Index i = 0; i < std::ssize(joined); ++i) {
    if (i % counted_figures < Measure::figure_count) figures.push_back(static_cast<float>(joined[i]));
  }
  return figures;
}

void Tap::stream_active(const Line& line, Index number, const std::function<void(Index)>& visit) const {
  const Watch& watch = *line.watch;
  const Layout whole = Layout::nhwc(Dims::of(watch.shard.whole));
  const Layout region = whole.crop(Dims::of(watch.shard.box.origin), watch.extent);
  // The ranks' lists are merged for one stretch of the region at a time.
  Index stretches_done = 0;
  std::vector<Index> active;
  const auto end_stretches = [&](Index count) {
    for (; stretches_done < count; ++stretches_done) {
      std::vector<Index> all;
      for (const std::vector<Index>& more : ranks_->gather(active)) {
        const auto middle = all.insert(all.end(), more.begin(), more.end());
        std::ranges::inplace_merge(all, middle);
      }
      std::ranges::for_each(all, visit);
      active.clear();
    }
  };
  const bool is_alone = ranks_->size() == 1;
  const Index words = PackFlags::words_of(watch.extent).f;
  for_each_set(line.mirror.frame(number), [&](Index word, unsigned bits) {
    const Index first = word / words * watch.extent.per_sample() + word % words * PackFlags::per_word;
    for (; bits != 0; bits &= bits - 1) {
      if (is_alone) {
        visit(first + std::countr_zero(bits));
        continue;
      }
      const Index place = region.at(unravel(first + std::countr_zero(bits), watch.extent));
      end_stretches(place / stretch_neurons);
      active.push_back(place);
    }
  });
  if (is_alone) return;
  end_stretches(ceil_div(whole.extent.count(), stretch_neurons));
}

void Tap::stream(const Line& line, Index number, const SlabVisitor& visit) const {
  const std::span<const float> values = line.mirror.frame(number);
  if (!line.watch->of_weights() || values.empty()) return line.collector.stream(values, visit);
  const WeightShape& shape = model_->connections[line.watch->part].lowered.weights->shape;
  if (shape.is_as_stored()) return line.collector.stream(values, visit);
  line.collector.stream(shape.as_stored(values), visit);
}

void Tap::pass_on(Index number, Index step) {
  Frame frame{step + 1, model_->whole_batch, {}};
  if (const std::optional<SampleStream>& samples = observation_->schedule.samples) {
    frame.elements = samples->schedule.live_batch(step);
    for (Index element = 0; element < frame.elements; ++element)
      frame.samples.push_back(samples->sample(step, element));
  }
  std::vector<const Line*> unread;
  const Line* unread_flags = nullptr;
  for (const Line& line : lines_) {
    if (line.gives_figures) frame.figures.push_back(figures_of(line, number));
    if (line.gives_flags) unread_flags = &line;
    if (!line.watch->reduction) unread.push_back(&line);
  }
  frame.read = [&](const auto& visit) {
    stream(*unread.at(0), number, [&](const Slab& slab) { attempt([&] { visit(slab.first, slab.values); }); });
    unread.erase(unread.begin());
  };
  frame.for_each_active = [&](const auto& visit) {
    stream_active(*std::exchange(unread_flags, nullptr), number, [&](Index place) { attempt([&] { visit(place); }); });
  };
  attempt([&] { sink_->consume(frame); });
  if (unread_flags != nullptr) frame.for_each_active([](Index /*place*/) {});
  while (!unread.empty()) frame.read([](Index /*first*/, std::span<const float> /*values*/) {});
}

}  // namespace gsyn
