#include "harness.hpp"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <set>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/packed.hpp"
#include "cudakernels/cuda_backend.hpp"

namespace gsyn::test {
namespace {

constexpr float poison = std::numeric_limits<float>::quiet_NaN();
// Max pooling would pass over a NaN, so what must not be read is huge instead.
constexpr float never_read = 1e30F;
constexpr float tolerance = 4e-6F;

Index bytes_of(const Tensor& tensor) { return float_bytes(std::ssize(tensor.memory)); }

Memory poisoned(Backend& backend, Index bytes) {
  constexpr Index most_poisoned = Index{1} << 22;
  Memory memory = backend.allocate(std::max<Index>(bytes, 1));
  const std::vector<float> values(std::min(bytes, most_poisoned) / sizeof(float), poison);
  if (!values.empty()) backend.upload(memory.get(), values.data(), float_bytes(std::ssize(values)));
  backend.finish();
  return memory;
}

// Each cell starts a group, and the largest count lies between cells.
Tensor as_counts(const Tensor& tensor, Index steps) {
  const PackedStore store(tensor.layout.extent, {}, PackedStore::Alignment::cell_words);
  Layout layout = store.interior;
  layout.frame = store.elements;
  std::vector<std::uint32_t> words(steps * layout.frame / 8, ~0U);
  for (Index step = 0; step < steps; ++step) {
    for_each_position(layout.extent, [&](const Dims& at) {
      const Index i = layout.at_step(step).at(at);
      words[i / 8] ^= (15U - static_cast<unsigned>(tensor.memory[tensor.layout.at_step(step).at(at)])) << i % 8 * 4;
    });
  }
  Tensor counts{std::vector<float>(words.size()), layout};
  std::memcpy(counts.memory.data(), words.data(), bytes_of(counts));
  return counts;
}

::testing::AssertionResult compare(const Tensor& found, const Tensor& expected, float relative) {
  float largest = 0;
  std::vector<bool> inside(expected.memory.size());
  const Index frames = expected.layout.frame == 0 ? 1 : std::ssize(expected.memory) / expected.layout.frame;
  for (Index step = 0; step < frames; ++step) {
    for_each_position(expected.layout.extent, [&](const Dims& at) {
      const Index i = expected.layout.at_step(step).at(at);
      largest = std::max(largest, std::abs(expected.memory[i]));
      inside[i] = true;
    });
  }
  for (std::size_t i = 0; i < inside.size(); ++i) {
    const float a = found.memory.at(i);
    const float b = expected.memory[i];
    const bool same_bits = std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
    if (inside[i] && relative > 0 ? std::abs(a - b) <= relative * largest : same_bits) continue;
    return ::testing::AssertionFailure() << "element " << i << (inside[i] ? "" : ", outside the view,") << " is " << a
                                         << " and should be " << b << " (off by " << a - b << ")";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

Tensor as_bits(const Tensor& spikes) {
  std::vector<std::uint32_t> words(bit_bytes(std::ssize(spikes.memory)) / 4);
  for (std::size_t i = 0; i < spikes.memory.size(); ++i) words[i / 32] |= (spikes.memory[i] != 0 ? 1U : 0U) << i % 32;
  Tensor bits{std::vector<float>(words.size()), spikes.layout};
  std::memcpy(bits.memory.data(), words.data(), bytes_of(bits));
  return bits;
}

Dims Dice::extent(Index features) {
  const bool deep = between(0, 3) == 0;
  for (;;) {
    const Dims dims{between(1, 5), deep ? between(2, 6) : 1, between(4, 17), between(4, 17), features};
    if (std::set{dims.n, deep ? dims.z : 0, dims.y, dims.x, dims.f}.size() == 5) return dims;
  }
}

Halo Dice::halo(const Dims& extent, Index widest) {
  Halo cells;
  for (int axis = extent.z > 1 ? 0 : 1; axis < spatial_axes; ++axis) {
    if (between(0, 2) == 0) continue;
    cells.before[axis] = between(0, widest);
    cells.after[axis] = between(0, widest);
  }
  return cells;
}

Blend Dice::blend() { return pick<Blend>({Blend::add(), Blend::add(), Blend::overwrite(), {-0.75F, 0.5F}, {2, 0}}); }

Tensor Dice::packed(const Dims& extent) {
  Tensor tensor{std::vector<float>(extent.count()), Layout::nhwc(extent)};
  for (float& element : tensor.memory) element = value();
  return tensor;
}

Tensor Dice::activity(const Dims& extent) {
  const DataStore store(extent, halo(extent, 3));
  Tensor tensor{std::vector<float>(store.elements(), never_read), store.interior()};
  // All-negative activity shows whether zeros from beyond the edge slip into a maximum.
  const float shift = between(0, 2) == 0 ? -1.5F : 0;
  for_each_position(extent, [&](const Dims& at) { tensor[at] = value() + shift; });
  return tensor;
}

Tensor Dice::channel(const Dims& extent, Blend blend) {
  const GSynStore store(extent, 3);
  Tensor tensor{packed({1, 1, 1, 1, store.elements()}).memory, store.channel(1)};
  if (blend.beta == 0) for_each_position(extent, [&](const Dims& at) { tensor[at] = poison; });
  return tensor;
}

Slide random_slide(Dice& dice, Index wide_features, Index narrow_features, bool for_pooling) {
  Slide slide{{}, dice.extent(wide_features), {}};
  Spatial outputs{1, 1, 1};
  const bool padded = dice.coin();
  for (int axis = slide.wide.z > 1 ? 0 : 1; axis < spatial_axes; ++axis) {
    WindowAxis& along = slide.window.axes[axis];
    do {
      along = {dice.between(1, 5), dice.between(1, 3), for_pooling ? 1 : dice.pick<Index>({1, 1, 2, 3})};
      const Index most_padding = padded ? along.width() - (for_pooling ? 1 : 0) : 0;
      along.padding = dice.between(0, most_padding);
      const Index after = dice.coin() ? along.padding : dice.between(0, most_padding);
      const Index unused_windows = dice.between(0, 7) == 0 ? 1 : 0;
      outputs[axis] = along.outputs_within(along.padding + slide.wide.space()[axis] + after) - unused_windows;
    } while (outputs[axis] < 1 || along.span(outputs[axis]) <= along.padding);
  }
  slide.narrow = Dims::of(slide.wide.n, outputs, narrow_features);
  return slide;
}

std::ostream& operator<<(std::ostream& out, const Slide& slide) {
  for (const Dims& d : {slide.wide, slide.narrow}) {
    out << d.n << "x" << d.z << "x" << d.y << "x" << d.x << "x" << d.f << " ";
  }
  for (const WindowAxis& a : slide.window.axes) {
    out << "(k" << a.kernel << " s" << a.stride << " d" << a.dilation << " p" << a.padding << ")";
  }
  return out;
}

Memory copy_to(Backend& backend, const void* host, Index bytes) {
  if (bytes == 0) return {nullptr, nullptr};
  Memory memory = backend.allocate(bytes);
  backend.upload(memory.get(), host, bytes);
  backend.finish();
  return memory;
}

bool launch(Backend& backend, std::string_view route, const AnyOp& op, Binding binding, Blend blend, Storage storage,
            Precision precision) {
  Signature signature = binding.signature(blend);
  signature.storage = storage;
  signature.precision = precision;
  const std::optional<Kernel> kernel = backend.kernels().plan(op, signature, route);
  if (!kernel) return false;
  const Memory scratch = poisoned(backend, kernel->scratch_bytes);
  const Memory packed = poisoned(backend, kernel->packed_bytes);
  binding.scratch = scratch.get();
  binding.packed = packed.get();
  if (kernel->pack) kernel->pack(binding);
  if (kernel->takes_blocks) kernel->launch(binding);
  for (Index step = 0; !kernel->takes_blocks && step < binding.steps; ++step) kernel->launch(binding.at_step(step));
  backend.finish();
  return true;
}

std::optional<std::vector<Tensor>> run(Backend& backend, std::string_view route, const Call& call) {
  std::vector<Memory> buffers;
  const auto place = [&](const Tensor& tensor) {
    return buffers.emplace_back(copy_to(backend, tensor.memory.data(), bytes_of(tensor))).get();
  };
  Binding binding;
  for (const Tensor& tensor : call.inputs) binding.inputs.push_back({place(tensor), tensor.layout});
  for (const Tensor& tensor : call.outputs) binding.outputs.push_back({place(tensor), tensor.layout});
  const Memory clock = copy_to(backend, &call.clock, sizeof(Clock));
  binding.clock = reinterpret_cast<const Clock*>(clock.get());
  if (call.storage == Storage::bits) binding.inputs[0].buffer = place(as_bits(call.inputs[0]));
  if (call.storage == Storage::counts) {
    const Tensor counts = as_counts(call.inputs[0], call.steps);
    binding.inputs[0] = {place(counts), counts.layout};
  }
  const Memory tally = backend.allocate(sizeof(MethodTally));
  binding.tally = reinterpret_cast<MethodTally*>(tally.get());
  binding.steps = call.steps;
  if (!launch(backend, route, call.op, binding, call.blend, call.storage, call.precision)) return std::nullopt;
  if (call.tally != nullptr) backend.download(call.tally, tally.get(), sizeof(MethodTally));
  std::vector<Tensor> outputs = call.outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    backend.download(outputs[i].memory.data(), binding.outputs[i].buffer, bytes_of(outputs[i]));
  }
  backend.finish();
  return outputs;
}

std::vector<Tensor> run_reference(Call call) {
  static const std::unique_ptr<Backend> cpu = make_cpu_backend();
  call.storage = Storage::real;
  call.tally = nullptr;
  return run(*cpu, "reference", call).value();
}

::testing::AssertionResult agrees(const Tensor& found, const Tensor& expected) {
  return compare(found, expected, tolerance);
}

::testing::AssertionResult identical(const Tensor& found, const Tensor& expected) {
  return compare(found, expected, 0);
}

void PrintTo(const Target& target, std::ostream* out) {
  *out << device_name(target.device) << "_" << (target.route.ends_with("+events") ? "adaptive" : target.route);
}

std::unique_ptr<Backend> RouteTest::make_backend() const {
  return GetParam().device == Device::cuda ? make_cuda_backend() : make_cpu_backend();
}

void RouteTest::SetUp() {
  try {
    backend_ = make_backend();
  } catch (const DeviceUnavailable& error) {
    const char* required = std::getenv("GSYN_REQUIRE_GPU");
    if (required != nullptr && std::string_view(required) == "1") FAIL() << "GSYN_REQUIRE_GPU=1, but " << error.what();
    GTEST_SKIP() << error.what();
  }
  if (route().starts_with("onednn") && !built_with_onednn()) GTEST_SKIP() << "this gsyn was built without oneDNN";
}

void RouteTest::expect_like_reference(const Call& call) {
  const auto found = run(backend(), route(), call);
  ASSERT_TRUE(found) << "the route declined";
  EXPECT_TRUE(agrees(found->front(), run_reference(call).front()));
}

}  // namespace gsyn::test
