// Each public operation on the GPU, channels last. operations.py sets PyTorch beside it.

#include <fmt/format.h>

#include <map>
#include <random>

#include "benchmarks/copy_rate.hpp"
#include "benchmarks/timing.hpp"
#include "cudakernels/checks.hpp"
#include "cudakernels/cuda_backend.hpp"
#include "gsyn/ops.hpp"

namespace gsyn {
namespace {

using Action = Backend::Action;

constexpr Index arena_bytes = Index{5} << 28;
// Launches take turns on this much memory, so that none finds its data in the cache.
constexpr Index rotated_bytes = Index{1} << 29;

// Hands out tensors of random values in (0, 1], and counts their bytes.
class Tensors {
 public:
  Tensors(std::byte* arena, ElementType type) : next_(arena), type_(type) {}

  TensorView make(const TensorShape& shape, ElementType type, int passes = 1) {
    const Index bytes = shape.count() * element_bytes(type);
    moved_bytes += passes * bytes;
    return {std::exchange(next_, next_ + round_up(bytes, Layout::alignment)), shape, type, Device::cuda};
  }
  TensorView operator()(const TensorShape& shape, int passes = 1) { return make(shape, type_, passes); }
  TensorView per_feature(const TensorShape& x) { return make(ops::feature_shape(x), statistics_type(type_)); }

  Index moved_bytes = 0;

 private:
  std::byte* next_;
  ElementType type_;
};

// Takes one set of tensors, and returns the call on them.
using Prepare = std::function<Action(Context&, Tensors&, const TensorShape&)>;
using Operations = std::vector<std::pair<std::string, Prepare>>;

template <class Function, class... Arguments>
Action call(Function function, Context& context, const Arguments&... arguments) {
  return [=, &context] { function(context, arguments...); };
}

constexpr ops::Scaling overwrite;

void add_convolutions(Operations& all) {
  for (const bool depthwise : {false, true}) {
    const auto weights = [depthwise](TensorShape x) {
      const Index features = x.extents.back();
      std::ranges::fill(x.extents, 3);
      x.extents.front() = features;
      x.extents.back() = depthwise ? 1 : features;
      return x;
    };
    const auto options = [depthwise](const TensorShape& x) {
      return ops::ConvOptions{.padding = ops::Padding::same(), .groups = depthwise ? x.extents.back() : 1};
    };
    const std::string name = depthwise ? "depthwise_conv" : "conv";
    all.emplace_back(name, [=](Context& c, Tensors& t, const TensorShape& x) {
      return call(ops::conv, c, t(x), t(weights(x)), std::nullopt, t(x), options(x), overwrite);
    });
    all.emplace_back(name + "_input_gradient", [=](Context& c, Tensors& t, const TensorShape& x) {
      return call(ops::conv_input_gradient, c, t(x), t(weights(x)), t(x), options(x), overwrite);
    });
    all.emplace_back(name + "_weight_gradient", [=](Context& c, Tensors& t, const TensorShape& x) {
      return call(ops::conv_weight_gradient, c, t(x), t(x), t(weights(x)), options(x), overwrite);
    });
  }
}

void add_pooling(Operations& all, const std::string& name, ops::PoolMode mode, Index stride) {
  const ops::PoolOptions options{.mode = mode, .kernel = {3}, .stride = {stride}, .padding = {{1}}};
  all.emplace_back(name, [=](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::pool, c, t(x), t(ops::pool_shape(x, options)), std::nullopt, options, overwrite);
  });
  if (mode == ops::PoolMode::max) {
    all.emplace_back(name + "_with_winners", [=](Context& c, Tensors& t, const TensorShape& x) {
      const TensorShape y = ops::pool_shape(x, options);
      return call(ops::pool, c, t(x), t(y), t.make(y, ElementType::int32), options, overwrite);
    });
  }
  all.emplace_back(name + "_gradient", [=](Context& c, Tensors& t, const TensorShape& x) {
    const TensorView dx = t(x);
    const TensorView dy = t(ops::pool_shape(x, options));
    std::optional<TensorView> winners;
    if (mode == ops::PoolMode::max) ops::pool(c, dx, dy, winners = t.make(dy.shape, ElementType::int32), options);
    return call(ops::pool_gradient, c, dy, winners, dx, options, overwrite);
  });
}

void add_feature_windows(Operations& all) {
  static constexpr ops::LrnOptions lrn{.size = 3};
  static constexpr ops::LpPoolOptions lp{.width = 3};
  all.emplace_back("lrn", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::lrn, c, t(x), t(x), lrn, overwrite);
  });
  all.emplace_back("lrn_gradient", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::lrn_gradient, c, t(x), t(x), t(x), lrn, overwrite);
  });
  all.emplace_back("lp_pool", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::lp_pool, c, t(x), t(ops::lp_pool_shape(x, lp)), lp, overwrite);
  });
  all.emplace_back("lp_pool_gradient", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::lp_pool_gradient, c, t(x), t(ops::lp_pool_shape(x, lp)), t(x), lp, overwrite);
  });
}

void add_per_feature(Operations& all) {
  static constexpr ops::BatchNormOptions norm;
  all.emplace_back("add_bias", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::add_bias, c, t(ops::feature_shape(x)), t(x, 2), ops::accumulate());
  });
  all.emplace_back("bias_gradient", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::bias_gradient, c, t(x), t(ops::feature_shape(x)), overwrite);
  });
  all.emplace_back("batch_norm", [](Context& c, Tensors& t, const TensorShape& x) {
    const TensorView given = t.per_feature(x);
    return call(ops::batch_norm, c, t(x), given, given, given, given, t(x), norm, overwrite);
  });
  all.emplace_back("batch_norm_gradient", [](Context& c, Tensors& t, const TensorShape& x) {
    const TensorView given = t.per_feature(x);
    return call(ops::batch_norm_gradient, c, t(x), t(x), given, given, given, t(x),
                ops::BatchNormGradients{t.per_feature(x), t.per_feature(x)}, norm, overwrite);
  });
  all.emplace_back("batch_norm_training", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::batch_norm_training, c, t(x), t.per_feature(x), t.per_feature(x),
                ops::RunningStatistics{t.per_feature(x), t.per_feature(x)}, t(x), norm, overwrite);
  });
  all.emplace_back("batch_norm_training_gradient", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::batch_norm_training_gradient, c, t(x), t(x), t.per_feature(x), t(x),
                ops::BatchNormGradients{t.per_feature(x), t.per_feature(x)}, norm, overwrite);
  });
}

void add_layout_changes(Operations& all) {
  all.emplace_back("to_nchw", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::change_layout, c, t(x), t(ops::change_layout_shape(x)), overwrite);
  });
  all.emplace_back("to_nchw_from_halo", [](Context& c, Tensors& t, const TensorShape& x) {
    TensorShape store = x;
    for (std::size_t axis = 1; axis + 1 < x.extents.size(); ++axis) store.extents[axis] += 2;
    return call(ops::change_layout, c, t(store, 0).crop({1}, {1}), t(ops::change_layout_shape(x), 2), overwrite);
  });
  all.emplace_back("to_nhwc", [](Context& c, Tensors& t, const TensorShape& x) {
    return call(ops::change_layout, c, t(ops::change_layout_shape(x)), t(x), overwrite);
  });
}

Operations operations() {
  Operations all;
  add_convolutions(all);
  add_pooling(all, "max_pool", ops::PoolMode::max, 2);
  add_pooling(all, "average_pool", ops::PoolMode::average, 2);
  add_pooling(all, "sum_pool", ops::PoolMode::sum, 2);
  add_pooling(all, "max_pool_stride_1", ops::PoolMode::max, 1);
  add_pooling(all, "average_pool_stride_1", ops::PoolMode::average, 1);
  add_feature_windows(all);
  add_per_feature(all);
  add_layout_changes(all);
  return all;
}

class StreamState {
 public:
  StreamState() : rate_of_copy_(report_copy_rate(*backend_)) {}

  void measure(benchmark::State& state, const Prepare& prepare, const TensorShape& x, ElementType type) {
    if (&prepare != prepared_) {
      Tensors counted(arena_.get(), type);
      prepare(context_, counted, x);
      copy_seconds_ = quickest_copy(counted.moved_bytes, type);
      call_ = record(prepare, x, type);
      route_ = context_.last_route();
      prepared_ = &prepare;
    }
    for ([[maybe_unused]] auto iteration : state) {
      const double seconds = call_.seconds();
      state.SetIterationTime(seconds);
      state.counters["of_copy"] = static_cast<double>(call_.bytes) / seconds / rate_of_copy_;
      state.counters["of_equal_copy"] = copy_seconds_ / seconds;
    }
    state.SetLabel(route_);
  }

 private:
  struct Recording {
    Action replay;
    Index launches = 0;
    Index bytes = 0;

    double seconds() const { return seconds_of(replay) / static_cast<double>(launches); }
  };

  // Outputs overwrite the arena, so it is filled again for each recording.
  void refill(ElementType type) {
    static constexpr Index pattern = (Index{1} << 22) + 4099;
    const auto draw = [this]<class T>(T) {
      std::vector<T> host(pattern);
      std::mt19937 engine(1);
      for (T& value : host) value = narrow<T>(1 - std::uniform_real_distribution<float>()(engine));
      return filled_buffer(*backend_, arena_bytes, std::as_bytes(std::span(host)));
    };
    if (!values_.contains(type)) values_.emplace(type, with_floating(type, draw));
    GSYN_CHECK(
        cudaMemcpyAsync(arena_.get(), values_.at(type).get(), arena_bytes, cudaMemcpyDeviceToDevice, stream_.get()));
  }

  Recording record(const Prepare& prepare, const TensorShape& x, ElementType type) {
    constexpr double replay_seconds = 4e-3;
    refill(type);
    Tensors tensors(arena_.get(), type);
    std::vector<Action> calls;
    while (calls.size() < 4 || tensors.moved_bytes < rotated_bytes) calls.push_back(prepare(context_, tensors, x));
    const auto recorded = [&](Index rounds) {
      const Action graph = backend_->record([&] {
        for (Index i = 0; i < rounds * std::ssize(calls); ++i) calls[i % calls.size()]();
      });
      const Action replay = [this, graph] {
        graph();
        context_.synchronize();
      };
      replay();
      return Recording{replay, rounds * std::ssize(calls), tensors.moved_bytes / std::ssize(calls)};
    };
    calls.front()();
    return recorded(1 + static_cast<Index>(replay_seconds / seconds_of(recorded(1).replay)));
  }

  // Of cudaMemcpy and of a plain kernel, for as many bytes read and written.
  double quickest_copy(Index bytes, ElementType type) {
    const TensorShape flat{{round_up(bytes / 2, Layout::alignment) / element_bytes(type)}};
    const Prepare by_memcpy = [this, bytes](Context& /*context*/, Tensors& t, const TensorShape& x) -> Action {
      return [this, bytes, from = t(x).data, to = t(x).data] {
        GSYN_CHECK(cudaMemcpyAsync(to, from, bytes / 2, cudaMemcpyDeviceToDevice, stream_.get()));
      };
    };
    const Prepare by_kernel = [](Context& c, Tensors& t, const TensorShape& x) {
      return call(ops::change_layout, c, t(x), t(x), overwrite);
    };
    return std::min(record(by_memcpy, flat, type).seconds(), record(by_kernel, flat, type).seconds());
  }

  cuda::Stream stream_ = cuda::make_stream();
  std::unique_ptr<Backend> backend_ = make_cuda_backend(stream_.get());
  Context context_{Device::cuda, stream_.get()};
  Memory arena_ = backend_->allocate(arena_bytes);
  std::map<ElementType, Memory> values_;
  double rate_of_copy_;
  const Prepare* prepared_ = nullptr;
  Recording call_;
  double copy_seconds_ = 0;
  std::string route_;
};

}  // namespace

void run_benchmarks() {
  StreamState bench;
  for (const ElementType type : {ElementType::float32, ElementType::float16}) {
    for (const auto& operation : operations()) {
      for (const Extents& x : {Extents{32, 64, 64, 128}, {8, 75, 53, 48}, {8, 16, 32, 32, 64}}) {
        add_benchmark(fmt::format("{}/{}/{}", element_name(type), operation.first, fmt::join(x, "x")),
                      [&bench, prepare = operation.second, x, type](benchmark::State& state) {
                        bench.measure(state, prepare, {x}, type);
                      });
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace gsyn
