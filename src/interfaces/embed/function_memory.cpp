#include "interfaces/embed/function_memory.hpp"

#include <fmt/core.h>

#include "compute/ops/pointwise.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn::embed {
namespace {

void append_copy(std::vector<CopyArrays>& launches, ArrayCopy copy, const WeightShape& shape, bool to_pytorch) {
  if (launches.empty() || launches.back().count == CopyArrays::most_copies)
    launches.emplace_back().to_pytorch = to_pytorch;
  CopyArrays& op = launches.back();
  copy.features = static_cast<int>(shape.in_features);
  copy.taps = static_cast<int>(shape.taps);
  copy.end = (op.count > 0 ? op.copies[op.count - 1].end : 0) + shape.rows() * shape.in_features;
  op.copies[op.count++] = copy;
}

bool has_packed_steps(const Layout& layout) { return layout.frame == layout.extent.n * layout.stride.n; }

}  // namespace

float* FunctionMemory::address_of(const Operand& own) const {
  return reinterpret_cast<float*>(executor_.address(*own.buffer)) + own.layout.offset;
}

const Trained& FunctionMemory::trained(const TrainedArray& array) const {
  return *std::ranges::find(graph_.trained, &array, &Trained::array);
}

void FunctionMemory::require_floats(const std::string& subject, const ConstTensorView& host) const {
  if (host.type != ElementType::float32 || host.device != backend_.device() || host.data == nullptr ||
      reinterpret_cast<std::uintptr_t>(host.data) % sizeof(float) != 0 || !backend_.can_reach(host.data))
    throw InputError(fmt::format("{}: expected float32 on the function's device, {}", subject, backend_.description()));
}

const float* FunctionMemory::packed_floats(const std::string& subject, const ConstTensorView& host, Index count) const {
  require_floats(subject, host);
  if (host.shape.count() != count || !host.strides.empty())
    throw InputError(
        fmt::format("{}: found {}, expected {} values without gaps", subject, format_list(host.shape.extents), count));
  return static_cast<const float*>(host.data);
}

View<void> FunctionMemory::view_of(std::size_t layer, const ConstTensorView& host) const {
  const Shape& shape = model_.layers[layer].shape;
  const std::string subject = "layer " + quote(model_.layers[layer].name);
  Extents wanted = shape.extents();
  wanted.insert(wanted.begin(), {model_.training->sample_steps(), model_.simulation.batch});
  if (host.shape.extents != wanted || (!host.strides.empty() && host.strides.size() != wanted.size()))
    throw InputError(
        fmt::format("{}: found shape {}, expected {}", subject, format_list(host.shape.extents), format_list(wanted)));
  require_floats(subject, host);
  Layout layout = Layout::nhwc(model_.extent_of(layer));
  layout.frame = layout.extent.count();
  if (!host.strides.empty()) {
    const std::array space{&layout.stride.z, &layout.stride.y, &layout.stride.x};
    for (int axis = 0; axis < shape.rank; ++axis) *space.at(shape.first_axis() + axis) = host.strides[2 + axis];
    layout.frame = host.strides[0];
    layout.stride.n = host.strides[1];
    layout.stride.f = host.strides.back();
  }
  // Kernels count on a buffer that starts on a vector.
  const auto skipped = static_cast<Index>(reinterpret_cast<std::uintptr_t>(host.data) % Layout::vector_bytes);
  layout.offset = skipped / float_bytes(1);
  return {static_cast<std::byte*>(const_cast<void*>(host.data)) - skipped, layout};
}

void FunctionMemory::copy(const View<const void>& from, const View<void>& to, Index steps) const {
  Binding io{{from}, {to}};
  // As one large batch, the features of many steps change places by tiles.
  if (has_packed_steps(from.layout) && has_packed_steps(to.layout)) {
    for (Layout* layout : {&io.inputs[0].layout, &io.outputs[0].layout}) layout->extent.n *= steps;
    steps = 1;
  }
  io.steps = std::min(steps, Windows::longest);
  const Kernel kernel = backend_.kernels().best(Copy{}, io.signature(Blend::overwrite())).kernel;
  const Index together = kernel.takes_blocks ? io.steps : 1;
  for (Index step = 0; step < steps; step += together) {
    Binding block = io.at_step(step);
    block.steps = std::min(together, steps - step);
    kernel.launch(block);
  }
}

void FunctionMemory::write_sequence(std::size_t layer, const Operand& own, const ConstTensorView& host) const {
  copy(view_of(layer, host), {executor_.address(*own.buffer), own.layout},
       own.layout.frame == 0 ? 1 : model_.training->sample_steps());
}

void FunctionMemory::read_sequence(std::size_t layer, const Operand& own, const TensorView& host) const {
  const View<void> to = view_of(layer, host);
  if (own.buffer) return copy({executor_.address(*own.buffer), own.layout}, to, model_.training->sample_steps());
  const Binding io{{}, {to}};
  const Kernel kernel = backend_.kernels().best(Fill{0}, io.signature(Blend::overwrite())).kernel;
  for (Index step = 0; step < model_.training->sample_steps(); ++step) kernel.launch(io.at_step(step));
}

void FunctionMemory::clear(const Operand& own) const {
  backend_.clear(executor_.address(*own.buffer), graph_.buffers[*own.buffer].bytes());
}

void FunctionMemory::launch(const Launches& launches) const {
  for (const CopyArrays& op : launches) backend_.kernels().best(op, {}).kernel.launch({});
}

void FunctionMemory::bind(const std::vector<HostArray>& arrays) {
  Launches writes;
  Launches trackings;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const TrainedArray& array = model_.training->arrays[i];
    const WeightShape& shape = weights_of(model_, array).shape;
    const std::string subject = path_of(model_, array);
    const auto floats = [&](const auto& host, Index count) {
      return host ? packed_floats(subject, *host, count) : nullptr;
    };
    const std::optional<HostArray::Folded>& folded = arrays[i].folded;
    if (shape.out_cells > 1 || (folded && (shape.transposed || array.role != TrainedArray::Role::frozen)))
      throw InputError(subject + ": a host cannot give these, or not with a batch normalisation");
    ArrayCopy copy{floats(arrays[i].values, shape.rows() * shape.row_length()), address_of(graph_.values_of(array))};
    if (folded) {
      const auto by_row = [&](const std::optional<ConstTensorView>& host) { return floats(host, shape.rows()); };
      copy.folded = {by_row(folded->scale),
                     by_row(folded->shift),
                     by_row(folded->mean),
                     by_row(folded->variance),
                     static_cast<float>(folded->epsilon),
                     array.key == "bias"};
    }
    if (array.role != TrainedArray::Role::statistic) {
      append_copy(writes, copy, shape, false);
    } else if (copy.from != nullptr) {
      const double momentum = traits_of(model_.connections[array.part].lowered.op).batch_norm->tracking.momentum;
      append_copy(trackings,
                  {.from = address_of(trained(array).gradient),
                   .to = static_cast<float*>(arrays[i].values->data),
                   .blend = Blend{momentum, 1 - momentum}},
                  shape, true);
    }
  }
  for (CopyArrays& op : writes) op.change_flag = change_flag();
  writes_ = std::move(writes);
  trackings_ = std::move(trackings);
}

void FunctionMemory::read_gradients(std::size_t arrays, const TensorView& host) const {
  Launches reads;
  Index count = 0;
  for (const TrainedArray& array : std::span(model_.training->arrays).first(arrays)) {
    if (array.role > TrainedArray::Role::bias) continue;
    const WeightShape& shape = weights_of(model_, array).shape;
    append_copy(reads, {address_of(trained(array).gradient), static_cast<float*>(host.data) + count}, shape, true);
    count += shape.rows() * shape.row_length();
  }
  if (count > 0) packed_floats("the arrays' gradients", host, count);
  launch(reads);
}

}  // namespace gsyn::embed
