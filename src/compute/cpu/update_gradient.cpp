// UpdateGradient on the CPU: a run of neurons goes through the block and back while its states are in the nearest
// cache.

#include "compute/ops/update_gradient.hpp"

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

static_assert(UpdateGradient::most_operands <= Neurons::most_operands);

struct Code {
  UpdateGradient op;
  NeuronCode forward{op.forward};
  NeuronCode backward{op.backward};
  bool recomputes = op.recomputes();

  void prepare() {
    forward.prepare();
    backward.prepare();
  }
};

/// The runs of a layer. Without pooling, a run is a stretch of a line. With it, a run has one cell from each of some
/// windows of a line.
struct Runs {
  Dims windows;  ///< which may overhang the layer
  Index width;   ///< of the neighbours in a run
  Index cells;

  explicit Runs(const UpdateGradient& op)
      : windows{op.extent.n, ceil_div(op.extent.z, op.pool[0]), ceil_div(op.extent.y, op.pool[1]),
                ceil_div(op.extent.x, op.pool[2]), op.extent.f} {
    if (op.pool_cells() == 1) windows.f *= std::exchange(windows.x, 1);
    width = std::min(windows.f, Run::longest);
    cells = std::min(Run::longest / width, windows.x);
  }

  Dims grid() const {
    return {windows.n, windows.z, windows.y, ceil_div(windows.x, cells), ceil_div(windows.f, width)};
  }
};

class RunGradient {
 public:
  RunGradient(const Code& code, const Binding& io, const Runs& runs)
      : code_(code),
        op_(code.op),
        io_(io),
        runs_(runs),
        channels_(op_.channel_count()),
        states_(op_.state_count()),
        forward_(code.forward, io, op_.first_coefficient(), op_.extent),
        backward_(code.backward, io, op_.first_coefficient(), op_.extent) {
    memory_.resize((io.steps + 1) * slots_per_step() + backward_.states().size());
  }

  void take(Dims first) {
    first.x *= runs_.cells;
    first.f *= runs_.width;
    width_ = std::min(runs_.width, runs_.windows.f - first.f);
    element_ = first.n;
    if (op_.pool_cells() > 1) load_pooled(first);
    const Layout layer = Layout::nhwc({1, op_.extent.z, op_.extent.y, op_.extent.x, op_.extent.f});
    for (Index cell = 0; cell < op_.pool_cells(); ++cell) {
      const Dims within = unravel(cell, Dims::of(1, op_.pool, 1));
      const Dims at{0, first.z * op_.pool[0] + within.z, first.y * op_.pool[1] + within.y,
                    first.x * op_.pool[2] + within.x, first.f};
      if (!op_.extent.holds_cell(at)) continue;
      cells_ = op_.pool_cells() == 1 ? 1 : std::min(runs_.cells, ceil_div(op_.extent.x - at.x, op_.pool[2]));
      neuron_ = layer.at(at);
      // The two share the thread's coefficients.
      for (Index i = 0; i < cells_; ++i)
        forward_.load_coefficients(element_, neuron_ + i * stride(), static_cast<int>(width_),
                                   static_cast<int>(i * width_));
      if (code_.recomputes) go_forwards();
      go_backwards(cell == 0);
    }
  }

 private:
  enum Slot : std::size_t { activity, pooled_gradient, pooled_spike, first_own };

  std::size_t slots_per_step() const { return first_own + channels_ + states_; }
  float* slot(Index step, std::size_t which) const { return memory_[step * slots_per_step() + which].of; }
  float* state(Index step, std::size_t s) const { return slot(step, first_own + channels_ + s); }
  Index stride() const { return op_.pool[2] * op_.extent.f; }
  int count() const { return static_cast<int>(cells_ * width_); }

  template <class T>
  T* in_layer(const View<T>& view, Index step) const {
    return view.at_step(step).data() + element_ * op_.extent.per_sample() + neuron_;
  }
  void gather(const View<const float>& view, Index step, float* to) const {
    const float* from = in_layer(view, step);
    for (Index cell = 0; cell < cells_; ++cell) copy(from + cell * stride(), to + cell * width_);
  }
  void scatter(const float* from, const View<float>& view, Index step) const {
    float* to = in_layer(view, step);
    for (Index cell = 0; cell < cells_; ++cell) copy(from + cell * width_, to + cell * stride());
  }
  // A call of memcpy would cost more than a cell's few vectors.
  void copy(const float* __restrict from, float* __restrict to) const {
    constexpr Index piece = 16;
    Index i = 0;
    for (; i + piece <= width_; i += piece) __builtin_memcpy(to + i, from + i, piece * sizeof(float));
    if (i < width_) std::copy(from + i, from + width_, to + i);
  }

  // What lies beyond the pooled layer has no gradient.
  void load_pooled(const Dims& first) {
    const View<const float> gradients = io_.input(UpdateGradient::gradient);
    const View<const std::uint8_t> bits = io_.input<std::uint8_t>(UpdateGradient::pooled_bits);
    const Index cells =
        gradients.extent().holds_cell(first) ? std::min(runs_.cells, gradients.extent().x - first.x) : 0;
    for (Index step = 0; step < io_.steps; ++step) {
      float* own = slot(step, pooled_gradient);
      float* spikes = slot(step, pooled_spike);
      std::fill(own + cells * width_, own + runs_.cells * width_, 0.0F);
      for (Dims at = first; at.x < first.x + cells; ++at.x, own += width_, spikes += width_) {
        copy(&gradients.at_step(step)[at], own);
        const std::uint8_t* bytes = bits.buffer + bits.layout.at_step(step).at(at) / 8;
        Index i = 0;
        for (; i + 32 <= width_; i += 32) {
          std::uint32_t word = 0;
          __builtin_memcpy(&word, bytes + i / 8, sizeof word);
          for (unsigned bit = 0; bit < 32; ++bit)
            spikes[i + bit] = static_cast<float>(static_cast<int>(word >> bit & 1U));
        }
        for (; i < width_; ++i) spikes[i] = static_cast<float>(bytes[i / 8] >> i % 8 & 1U);
      }
    }
  }

  const float* channel(Index step, std::size_t c) const {
    const View<const float> view = io_.input(UpdateGradient::first_channel + c);
    if (view.buffer == nullptr) return nullptr;
    return cells_ == 1 ? in_layer(view, step) : slot(view.layout.frame == 0 ? 0 : step, first_own + c);
  }

  void go_forwards() {
    for (std::size_t s = 0; s < states_; ++s) {
      const View<const float> given = io_.input(op_.first_state() + s);
      given.buffer != nullptr ? gather(given, 0, state(0, s)) : void(std::fill_n(state(0, s), count(), op_.starts[s]));
    }
    for (Index step = 0; step < io_.steps; ++step) {
      for (std::size_t c = 0; c < channels_; ++c) {
        const View<const float> view = io_.input(UpdateGradient::first_channel + c);
        if (view.buffer != nullptr && cells_ > 1 && (step == 0 || view.layout.frame != 0))
          gather(view, step, slot(step, first_own + c));
        forward_.channels()[c] = channel(step, c);
      }
      if (step + 1 == io_.steps && op_.pool_cells() == 1) return;
      for (std::size_t s = 0; s < states_; ++s)
        std::copy_n(state(step, s), count(), forward_.states()[s] = state(step + 1, s));
      forward_.update_loaded(io_.clock[step], element_, neuron_, count(), slot(step, activity), unused_);
    }
  }

  // The first spike of a window takes its gradient, and without one the first cell does.
  const float* activity_gradient(Index step, bool is_first) const {
    if (op_.pool_cells() == 1) return in_layer(io_.input(UpdateGradient::gradient), step);
    float* __restrict own = slot(step, activity);
    float* __restrict left = slot(step, pooled_gradient);
    const float* __restrict any = slot(step, pooled_spike);
    const float none = is_first ? 0 : -1;
    for (int i = 0, end = count(); i < end; ++i) {
      const maths::Truth wins = maths::truth(own[i] != 0) | maths::truth(any[i] == none);
      own[i] = maths::select(wins, left[i], 0);
      left[i] = maths::select(wins, 0, left[i]);
    }
    return own;
  }

  void go_backwards(bool is_first) {
    const std::span sums = backward_.states();
    for (std::size_t j = 0; j < sums.size(); ++j) {
      sums[j] = slot(io_.steps + 1, j);
      const View<const float> given = io_.input(op_.first_carried() + j);
      given.buffer != nullptr ? gather(given, 0, sums[j]) : void(std::fill_n(sums[j], count(), 0.0F));
    }
    for (Index step = io_.steps; step-- > 0;) {
      const std::span channels = backward_.channels();
      for (std::size_t c = 0; c < channels_; ++c) channels[c] = code_.recomputes ? channel(step, c) : nullptr;
      for (std::size_t s = 0; s < states_; ++s) channels[channels_ + s] = code_.recomputes ? state(step, s) : nullptr;
      channels.back() =
          io_.inputs[UpdateGradient::gradient].buffer != nullptr ? activity_gradient(step, is_first) : nullptr;
      backward_.update_loaded(io_.clock[step], element_, neuron_, count(), slot(io_.steps, activity), unused_);
      for (std::size_t j = 0; j < sums.size(); ++j) {
        const View<void>& out = io_.outputs[j];
        if (out.buffer != nullptr && (out.layout.frame != 0 || step == 0)) scatter(sums[j], out.as<float>(), step);
      }
    }
  }

  static inline thread_local std::vector<Run::Values> thread_memory;

  const Code& code_;
  const UpdateGradient& op_;
  const Binding& io_;
  const Runs& runs_;
  std::size_t channels_;
  std::size_t states_;
  std::vector<Run::Values>& memory_ = thread_memory;
  Neurons forward_;
  Neurons backward_;
  Monitor unused_;
  // Of the present run.
  Index element_ = 0;
  Index neuron_ = 0;
  Index width_ = 0;
  Index cells_ = 0;
};

void launch(const Code& code, const Binding& io) {
  const Runs runs(code.op);
  const Dims grid = runs.grid();
  const Index run_cost = runs.width * runs.cells * code.op.pool_cells() * io.steps * code.backward.weight();
  const Index per_task = ceil_div(parallel_threshold / 4, run_cost);
  parallel_for(ceil_div(grid.count(), per_task), per_task * run_cost, [&, lanes = vector_lanes()](Index task) {
    RunGradient gradient(code, io, runs);
    with_vectors(lanes, [&](auto /*lanes*/) {
      for (Index run = task * per_task; run < std::min((task + 1) * per_task, grid.count()); ++run)
        gradient.take(unravel(run, grid));
    });
  });
}

}  // namespace

void add_update_gradient_kernels(KernelTable& table) {
  table.add<UpdateGradient>(reference_route,
                            [](const UpdateGradient& op, const Signature& /*signature*/) -> std::optional<Kernel> {
                              if (op.delivery) return std::nullopt;
                              const auto code = std::make_shared<Code>(Code{op});
                              return Kernel{.launch =
                                                [code](const Binding& io) {
                                                  code->prepare();
                                                  launch(*code, io);
                                                },
                                            .takes_blocks = true,
                                            .prepare = [code](const Binding& /*io*/) { code->prepare(); }};
                            });
}

}  // namespace gsyn::cpu
