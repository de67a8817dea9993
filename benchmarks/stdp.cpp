// The work of one step of STDP on a 3×3 convolution from 128 to 128 features on 16×32×32 cells: each op, and all in
// their order.

#include <random>

#include "benchmarks/timing.hpp"
#include "compute/ops/learning.hpp"
#include "cudakernels/cuda_backend.hpp"

namespace gsyn {
namespace {

constexpr int steps = 20;

class Rule {
 public:
  Rule() {
    const Conv conv{{{WindowAxis{}, {3}, {3}}}};
    const Dims pre_extent{16, 1, 34, 34, 128};
    const Dims post_extent{16, 1, 32, 32, 128};
    const Dims weight_extent{128, 1, 3, 3, 128};
    const View<void> pre = spikes(pre_extent, 0.19);
    const View<void> post = spikes(post_extent, 0.05);
    const View<void> pre_now = spikes(pre_extent, 0.19);
    const View<void> post_now = spikes(post_extent, 0.05);
    const View<void> pre_trace = reals(pre_extent);
    const View<void> post_trace = reals(post_extent);
    const View<void> weights = reals(weight_extent);
    const View<void> pending = reals(weight_extent);
    const Correlate correlate{Pairing::of(conv)};
    add("follow_pre", FollowActivity{0.95F, true}, {{pre}, {pre_now, pre_trace}});
    add("follow_post", FollowActivity{0.95F, false}, {{post}, {post_now, post_trace}});
    add("correlate", Correlate{correlate.pairing, false, -1e-9},
        {{pre_trace, post_now, pre_now, post_trace}, {pending}}, {1e-9, 1});
    add("change", ChangeWeights{}, {{}, {weights, pending}});
    add("pack", conv, {{pre, weights}, {post}});
    const std::vector<Part> parts = parts_;
    parts_.push_back({"all", [parts] {
                        for (const Part& part : parts) part.launch();
                      }});
    add("one_pair", correlate, {{pre_now, post_trace}, {pending}});
    add("one_pair_of_reals", correlate, {{pre_trace, post_trace}, {pending}});
  }

  void add_benchmarks() {
    for (const Part& part : parts_) {
      const auto run = [&part](const Backend::Action& lap) {
        for (int step = 0; step < 2 * steps; ++step) {
          part.launch();
          if (step % steps == steps - 1) lap();
        }
      };
      add_benchmark(part.name, [this, run](benchmark::State& state) {
        for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(backend_->time(run).back() / steps);
      });
    }
    benchmark::AddCustomContext("cuda", backend_->description());
  }

 private:
  struct Part {
    std::string name;
    Backend::Action launch;
  };

  std::byte* keep(Memory memory) { return memories_.emplace_back(std::move(memory)).get(); }
  View<void> reals(const Dims& extent) {
    return {keep(random_buffer(*backend_, extent.count())), Layout::nhwc(extent)};
  }
  View<void> spikes(const Dims& extent, double share) {
    std::vector<float> values(extent.count());
    for (float& value : values) value = std::bernoulli_distribution(share)(engine_) ? 1 : 0;
    return {keep(filled_buffer(*backend_, float_bytes(extent.count()), std::as_bytes(std::span(values)))),
            Layout::nhwc(extent)};
  }

  // Of a delivery, only the packing of its weights is taken.
  void add(const std::string& name, const AnyOp& op, Binding io, Blend blend = Blend::overwrite()) {
    Signature signature = io.signature(blend);
    if (op.is<Conv>()) signature.storage = Storage::bits;
    const Kernel kernel = backend_->kernels().best(op, signature).kernel;
    io.scratch = scratch_;
    io.packed = keep(backend_->allocate(kernel.packed_bytes + 1));
    io.clock = reinterpret_cast<const Clock*>(clock_);
    if (kernel.scratch_bytes > scratch_bytes) throw std::logic_error(name + " needs more scratch memory");
    parts_.push_back({name, [io, launch = kernel.pack ? kernel.pack : kernel.launch] { launch(io); }});
  }

  static constexpr Index scratch_bytes = Index{64} << 20;
  static constexpr Clock all_live[]{{.live_batch = 16}};

  std::unique_ptr<Backend> backend_ = make_cuda_backend();
  std::vector<Memory> memories_;
  std::byte* scratch_ = keep(backend_->allocate(scratch_bytes));
  std::byte* clock_ = keep(filled_buffer(*backend_, sizeof(Clock), std::as_bytes(std::span(all_live))));
  std::mt19937 engine_{1};
  std::vector<Part> parts_;
};

}  // namespace

void run_benchmarks() {
  Rule rule;
  rule.add_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace gsyn
