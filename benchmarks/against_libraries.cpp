// `auto` against the better of cuDNN and cuBLAS, on deliveries of many shapes in float32. It prints the microseconds of
// a step, and marks each that is more than 15% slower than the library's.

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "benchmarks/timing.hpp"
#include "compute/ops/linear.hpp"
#include "cudakernels/cuda_backend.hpp"

namespace gsyn {
namespace {

constexpr Index block_steps = 32;
constexpr Index pool_elements = Index{1} << 28;
constexpr double tolerated = 1.15;

struct Shape {
  std::string name;
  AnyOp op;
  Dims in;
  Dims weights;
  Dims out;
};

void add_dense(std::vector<Shape>& shapes, Index rows, Index inputs, Index outputs) {
  const Dims in{rows, 1, 1, 1, inputs};
  const Dims weights{outputs, 1, 1, 1, inputs};
  const Dims out{rows, 1, 1, 1, outputs};
  const std::string name = fmt::format("{}x{}>{}", rows, inputs, outputs);
  shapes.push_back({"dense " + name, Dense{}, in, weights, out});
  shapes.push_back({"dense' " + name, DenseTranspose{}, out, weights, in});
}

struct ConvShape {
  Index batch;
  Index side;
  Index inputs;
  Index outputs;
  Index kernel;
  Index stride = 1;
  Index groups = 1;
};

// As in a model, the convolution reads a halo and its transpose writes only the interior.
void add_conv(std::vector<Shape>& shapes, const ConvShape& c) {
  const WindowAxis axis{c.kernel, c.stride, 1, (c.kernel - c.stride + 1) / 2};
  const Conv conv{{{WindowAxis{}, axis, axis}}, c.groups};
  const Dims narrow{c.batch, 1, c.side / c.stride, c.side / c.stride, c.outputs};
  const Dims weights{c.outputs, 1, c.kernel, c.kernel, c.inputs / c.groups};
  const Index reach = axis.span(narrow.x);
  const std::string name = fmt::format("{}x{}x{}x{}>{} k{} s{}{}", c.batch, c.side, c.side, c.inputs, c.outputs,
                                       c.kernel, c.stride, c.groups > 1 ? fmt::format(" g{}", c.groups) : "");
  shapes.push_back(
      {"conv " + name, Conv{conv.window.unpadded(), c.groups}, {c.batch, 1, reach, reach, c.inputs}, weights, narrow});
  shapes.push_back({"conv' " + name, ConvTranspose{conv}, narrow, weights, {c.batch, 1, c.side, c.side, c.inputs}});
}

std::vector<Shape> all_shapes() {
  std::vector<Shape> shapes;
  for (const Index rows : {1, 4, 16, 64, 256, 2048}) {
    if (rows < 2048) add_dense(shapes, rows, 8192, 8192);
    if (rows < 256) add_dense(shapes, rows, 4096, 4096);
    add_dense(shapes, rows, 2048, 2048);
    add_dense(shapes, rows, 784, 400);
  }
  for (const Index rows : {1, 32, 512}) {
    add_dense(shapes, rows, 128, 10);
    add_dense(shapes, rows, 8192, 110);
    add_dense(shapes, rows, 3001, 1001);
  }
  const ConvShape convs[]{{16, 32, 128, 128, 3},       {1, 32, 128, 128, 3},
                          {16, 8, 512, 512, 3},        {1, 8, 512, 512, 3},
                          {16, 64, 2, 128, 3},         {16, 64, 16, 16, 3},
                          {16, 64, 32, 32, 3},         {16, 32, 50, 70, 3},
                          {64, 28, 1, 8, 5},           {1, 28, 1, 8, 5},
                          {16, 64, 3, 3, 3},           {4, 128, 1, 1, 21},
                          {16, 32, 256, 256, 1},       {16, 16, 1024, 64, 1},
                          {16, 64, 16, 64, 1},         {16, 32, 64, 8, 3},
                          {16, 64, 64, 128, 3, 2},     {16, 32, 128, 256, 2, 2},
                          {64, 16, 128, 256, 4, 2},    {256, 32, 3, 128, 8, 2},
                          {16, 32, 3, 128, 8, 2},      {16, 128, 3, 256, 16, 4},
                          {32, 32, 3, 100, 11},        {8, 224, 3, 64, 7, 2},
                          {8, 224, 3, 384, 16, 16},    {8, 32, 64, 64, 7},
                          {5, 32, 256, 128, 3},        {8, 32, 8, 8, 3},
                          {2, 16, 16, 32, 3},          {16, 32, 128, 128, 3, 1, 4},
                          {16, 32, 128, 128, 3, 1, 16}};
  for (const ConvShape& conv : convs) add_conv(shapes, conv);
  return shapes;
}

struct Activity {
  const char* name;
  Storage storage;
  double share;
};

constexpr std::array activities{Activity{"reals", Storage::real, 1}, Activity{"reals 1%", Storage::real, 0.01},
                                Activity{"spikes 20%", Storage::spikes, 0.2}};

Memory drawn(Backend& backend, const Activity& activity) {
  std::vector<float> values(Index{1} << 22);
  std::mt19937 engine(1);
  std::uniform_real_distribution<float> uniform;
  for (float& value : values)
    value = uniform(engine) >= activity.share ? 0 : (activity.storage == Storage::real ? uniform(engine) : 1);
  return filled_buffer(backend, float_bytes(pool_elements), std::as_bytes(std::span(values)));
}

// All shapes share a few large buffers, since filling new ones would take longer than the timing.
class Sweep {
 public:
  Sweep() {
    for (const Activity& activity : activities) inputs_.push_back(drawn(*backend_, activity));
    fmt::print("{}\n{:36} {:>8}", backend_->description(), "", "library");
    for (const Activity& activity : activities) fmt::print(" {:>10} {:>8}", activity.name, "in block");
    fmt::print("  routes for one step of reals and of spikes\n");
  }

  void print(const Shape& shape) {
    const KernelTable& table = backend_->kernels();
    double library = INFINITY;
    for (const char* route : {"cublas", "cudnn"}) {
      const Signature signature = signature_of(shape, Storage::real, 1);
      if (const auto kernel = table.plan(shape.op, signature, route))
        library = std::min(library, microseconds(*kernel, signature, inputs_[0]));
    }
    fmt::print("{:36} {:8.1f}", shape.name, library);
    std::string routes;
    for (std::size_t i = 0; i < activities.size(); ++i) {
      for (const Index steps : {Index{1}, block_steps}) {
        const Signature signature = signature_of(shape, activities[i].storage, steps);
        const Routed best = table.best(shape.op, signature);
        // A library takes one step at a time, so a block changes nothing.
        const Signature timed = best.kernel.takes_blocks ? signature : signature_of(shape, activities[i].storage, 1);
        const double time = microseconds(best.kernel, timed, inputs_[i]);
        fmt::print(" {:{}.1f}{}", time, steps == 1 ? 9 : 7, time > tolerated * library ? '!' : ' ');
        if (steps == 1 && i != 1) routes += " " + best.route;
      }
    }
    fmt::print(" {}\n", routes);
  }

 private:
  static Signature signature_of(const Shape& shape, Storage storage, Index steps) {
    const auto framed = [](const Dims& extent) {
      Layout layout = Layout::nhwc(extent);
      layout.frame = round_up(extent.count(), Layout::alignment);
      return layout;
    };
    return {{framed(shape.in), Layout::nhwc(shape.weights)},
            {framed(shape.out)},
            Blend::add(),
            storage,
            Precision::float32,
            steps};
  }

  // Launches move along the buffers, so that none finds its activity in a cache.
  double microseconds(const Kernel& kernel, const Signature& signature, const Memory& input) {
    if (kernel.scratch_bytes > scratch_bytes_) scratch_ = backend_->allocate(scratch_bytes_ = kernel.scratch_bytes);
    if (kernel.packed_bytes > packed_bytes_) packed_ = backend_->allocate(packed_bytes_ = kernel.packed_bytes);
    Binding io{{{input.get(), signature.inputs[0]}, {weights_.get(), signature.inputs[1]}},
               {{output_.get(), signature.outputs[0]}},
               scratch_.get(),
               packed_.get()};
    io.steps = signature.steps;
    if (kernel.pack) kernel.pack(io);
    const Index places = pool_elements / (io.steps * std::max(io.inputs[0].layout.frame, io.outputs[0].layout.frame));
    if (places == 0) throw std::logic_error("a shape is too large for the buffers");
    const auto launch = [&](Index turn) {
      Binding moved = io.at_step(turn % places * io.steps);
      moved.steps = io.steps;
      kernel.launch(moved);
    };
    launch(0);
    const Index launches = io.steps == 1 ? 16 : 2;
    double least = INFINITY;
    for (Index round = 0; round < 2; ++round) {
      const std::vector<double> laps = backend_->time([&](const Backend::Action& lap) {
        launch(0);
        lap();
        for (Index i = 0; i < launches; ++i) launch(round * launches + i + 1);
        lap();
      });
      least = std::min(least, laps.back());
    }
    return least * 1e6 / static_cast<double>(launches * io.steps);
  }

  std::unique_ptr<Backend> backend_ = make_cuda_backend();
  std::vector<Memory> inputs_;
  Memory weights_ = random_buffer(*backend_, pool_elements / 4);
  Memory output_ = backend_->allocate(float_bytes(pool_elements));
  Memory scratch_{nullptr, nullptr};
  Memory packed_{nullptr, nullptr};
  Index scratch_bytes_ = 0;
  Index packed_bytes_ = 0;
};

}  // namespace

void run_benchmarks() {
  Sweep sweep;
  for (const Shape& shape : all_shapes()) sweep.print(shape);
}

}  // namespace gsyn
