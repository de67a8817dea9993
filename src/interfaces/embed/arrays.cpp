#include "interfaces/embed/arrays.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "compute/ops/pointwise.hpp"
#include "core/text.hpp"
#include "runtime/engine/state.hpp"

namespace gsyn::embed {
namespace {

// Each axis of the layout is a run of the fine ones.
Extents strides_of(const Exposed& array) {
  const Layout& layout = array.operand.layout;
  Extents strides(array.fine.size(), 1);
  std::size_t axis = strides.size();
  for (const auto along : {&Dims::f, &Dims::x, &Dims::y, &Dims::z, &Dims::n}) {
    for (Index covered = 1; covered < layout.extent.*along; covered *= array.fine[axis])
      strides[--axis] = layout.stride.*along * covered;
  }
  return strides;
}

void require_finite(const std::string& name, std::span<const float> values, const Extents& shape) {
  // This pass is vectorised, which a search is not.
  std::uint32_t any = 0;
  for (const float value : values) any |= maths::not_finite_bits(value);
  if (any == 0) return;
  const auto found = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  Extents position(shape.size());
  Index rest = found - values.begin();
  for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) position[axis] = rest % shape[axis];
  throw InputError(fmt::format("{}: found {} at {}, expected finite numbers", name,
                               std::isnan(*found) ? "NaN" : "infinity, or a value too large for float32,",
                               format_list(position)));
}

}  // namespace

std::vector<std::string> array_names(const gsyn::Connection& c) {
  std::vector<std::string> names;
  for (const auto& [path, weights] : named_weights(c)) {
    const bool has_key = names.size() < c.lowered.keys.size();
    names.push_back(has_key ? c.lowered.keys[names.size()] : path.substr(path.rfind('/') + 1));
  }
  return names;
}

Exposed Exposed::of_neurons(const std::string& subject, const std::string& variable, const Operand& operand, int rank) {
  const Dims& extent = operand.layout.extent;
  Extents shape = Shape{rank, extent.space(), extent.f}.extents();
  shape.insert(shape.begin(), extent.n);
  return {subject + ": " + variable, operand, shape, shape};
}

Exposed Exposed::of_connection(const Model& model, const Graph& graph, std::size_t connection,
                               const std::string& which) {
  const std::size_t i = which == "bias" ? connection : model.owner_of(connection);
  const gsyn::Connection& c = model.connections[i];
  const ConnectionArrays& arrays = graph.connections[i];
  const std::string subject = "connection " + quote(model.connections[connection].name);
  std::vector<Operand> operands = arrays.parameters;
  if (arrays.weights.buffer) operands.insert(operands.begin(), arrays.weights);
  operands.push_back(arrays.bias);
  const std::vector<std::string> names = array_names(c);
  if (const std::optional<std::size_t> found = Names(names).find(which)) {
    const WeightShape& shape = named_weights(c)[*found].second->shape;
    const Index row = shape.row_length();
    const Layout stored{{shape.out_features, 1, shape.out_cells, shape.in_features, shape.taps},
                        {row, 0, shape.out_features * row, 1, shape.in_features}};
    return {fmt::format("{}: {}", subject, which), operands[*found].with(stored), shape.stored, shape.fine};
  }
  throw InputError(
      fmt::format("{} has no {}{}", subject, quote(which), names.empty() ? "" : "; " + expected_one_of(which, names)));
}

Array ArrayAccess::view(const Exposed& array) const {
  const std::shared_ptr<std::byte>& memory = executor_.arena().memory(*array.operand.buffer);
  float* first = reinterpret_cast<float*>(memory.get()) + array.operand.layout.offset;
  return {{memory, first}, array.fine, strides_of(array), backend_.device(), backend_.card()};
}

void ArrayAccess::copy(const View<const void>& from, const View<void>& to) const {
  Binding io{{from}, {to}};
  const Kernel kernel = backend_.kernels().best(Copy{}, io.signature(Blend::overwrite())).kernel;
  kernel.launch(io);
  backend_.finish();
}

Values ArrayAccess::read(const Exposed& array) const {
  const Layout& layout = array.operand.layout;
  if (layout.is_nhwc()) return {executor_.arena().read(array.operand), array.shape};
  Values values{std::vector<float>(layout.extent.count()), array.shape};
  const Memory packed = backend_.allocate(layout.bytes());
  copy({executor_.address(*array.operand.buffer), layout}, {packed.get(), Layout::nhwc(layout.extent)});
  backend_.download(values.data.data(), packed.get(), layout.bytes());
  backend_.finish();
  return values;
}

bool ArrayAccess::is_finite_on_device(std::span<const float> values) const {
  if (!flag_) flag_ = backend_.allocate(sizeof(float));
  backend_.clear(flag_.get(), sizeof(float));
  const Binding io{{{values.data(), Layout::flat(std::ssize(values))}}, {{flag_.get(), Layout::flat(1)}}};
  backend_.kernels().best(FlagNotFinite{}, io.signature(Blend::overwrite())).kernel.launch(io);
  float flag = 0;
  backend_.download(&flag, flag_.get(), sizeof(flag));
  backend_.finish();
  return flag == 0;
}

void ArrayAccess::check(const std::string& name, const ConstTensorView& values,
                        const std::vector<Extents>& shapes) const {
  const auto refuse = [&](const std::string& found, const std::string& expected) {
    throw InputError(fmt::format("{}: found {}, expected {}", name, found, expected));
  };
  if (std::ranges::count(shapes, values.shape.extents) == 0)
    refuse("shape " + format_list(values.shape.extents), format_list(shapes.front()));
  if (values.shape.format != Format::nhwc) refuse("the format NCHW", "the array's own order of axes");
  if (values.type != ElementType::float32) refuse(fmt::format("type {}", element_name(values.type)), "float32");
  if (!values.strides.empty()) refuse("strides " + format_list(values.strides), "none, for an array without gaps");
  if (values.data == nullptr || reinterpret_cast<std::uintptr_t>(values.data) % sizeof(float) != 0)
    refuse(fmt::format("the address {}", values.data), "that of a float");
  const Extents& shape = values.shape.extents;
  const std::span floats(static_cast<const float*>(values.data),
                         std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
  if (values.device == Device::cpu) return require_finite(name, floats, shape);
  if (backend_.device() == Device::cpu) refuse("device cuda", "cpu, where the model runs");
  if (!backend_.can_reach(values.data)) refuse("an address on the host or on another GPU", "memory of the model's GPU");
  if (floats.empty() || is_finite_on_device(floats)) return;
  std::vector<float> fetched(floats.size());
  backend_.download(fetched.data(), floats.data(), float_bytes(std::ssize(floats)));
  backend_.finish();
  require_finite(name, fetched, shape);
}

void ArrayAccess::write(const Exposed& array, const ConstTensorView& values) const {
  std::vector shapes{array.shape, array.fine};
  // As in a source, a trailing 1 may be missing.
  if (array.shape.back() == 1) shapes.emplace_back(array.shape.begin(), array.shape.end() - 1);
  check(array.name, values, shapes);
  const Layout& layout = array.operand.layout;
  Layout packed = Layout::nhwc(layout.extent);
  const View<void> target{executor_.address(*array.operand.buffer), layout};
  backend_.finish();
  if (values.device == Device::cuda) {
    // Kernels judge alignment by the offset.
    packed.offset =
        static_cast<Index>(reinterpret_cast<std::uintptr_t>(values.data) % Layout::vector_bytes / sizeof(float));
    return copy({static_cast<const float*>(values.data) - packed.offset, packed}, target);
  }
  // The values may be a view of the array itself, in another order.
  const std::span floats(static_cast<const float*>(values.data), layout.extent.count());
  if (layout.is_nhwc() && floats.data() != target.data()) return executor_.arena().write(array.operand, floats);
  const Memory staged = backend_.allocate(layout.bytes());
  backend_.upload(staged.get(), floats.data(), layout.bytes());
  copy({staged.get(), packed}, target);
}

}  // namespace gsyn::embed
