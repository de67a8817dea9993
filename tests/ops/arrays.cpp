#include "arrays.hpp"

#include <numeric>

#include "../kernels/harness.hpp"

namespace gsyn::test {
namespace {

// Every type holds it, and it would win any maximum.
constexpr double fence = 120;
constexpr Index fence_elements = 64;

// The 16-bit types may round twice: before and after a bias or the old output is added.
double tolerance(ElementType type) {
  if (type == ElementType::float64) return 1e-13;
  if (type == ElementType::float32) return 4e-6;
  if (type == ElementType::float16) return 0x1p-9;
  return type == ElementType::bfloat16 ? 0x1p-6 : 0;
}

}  // namespace

double dot(const Array& a, const Array& b) {
  EXPECT_EQ(a.shape, b.shape);
  return static_cast<double>(std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0L));
}

double rounded(double value, ElementType type) {
  return with_element(type,
                      [value]<class T>(T) { return static_cast<double>(static_cast<Wide<T>>(narrow<T>(value))); });
}

::testing::AssertionResult agrees(const Array& found, const Array& expected, ElementType type) {
  if (found.shape.extents != expected.shape.extents) {
    return ::testing::AssertionFailure() << "the shape is " << ::testing::PrintToString(found.shape.extents)
                                         << " and should be " << ::testing::PrintToString(expected.shape.extents);
  }
  double largest = 0;
  for (const double value : expected.values) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const double a = found.values[i];
    const double b = is_floating(type) ? expected.values[i] : rounded(expected.values[i], type);
    if (a == b || std::abs(a - b) <= tolerance(type) * largest || (std::isnan(a) && std::isnan(b))) continue;
    return ::testing::AssertionFailure() << "element " << i << " of " << ::testing::PrintToString(found.shape.extents)
                                         << " is " << a << " and should be " << b << " (off by " << (a - b) / largest
                                         << " of the largest)";
  }
  return ::testing::AssertionSuccess();
}

Placed::Placed(Backend& backend, const Array& array, ElementType type, const Placement& where)
    : backend_(&backend), shape_(array.shape) {
  const Extents& extents = shape_.extents;
  const std::size_t features = shape_.batched && extents.size() > 1 ? 1 : 0;
  std::vector<std::size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  if (where.format == Format::nhwc) std::rotate(&order[features], &order[features] + 1, order.data() + order.size());
  const auto halo = [&](std::size_t axis) { return axis > features ? where.halo : 0; };

  TensorShape whole{Extents(extents.size()), where.format, shape_.batched};
  Extents strides(extents.size());
  Index stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= whole.extents[i] = extents[order[i]] + 2 * halo(order[i]);
  }
  const Index start = fence_elements + where.skew;
  elements_ = start + stride + fence_elements;
  offsets_ = {start};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    std::vector<Index> finer;
    finer.reserve(offsets_.size() * extents[axis]);
    for (const Index offset : offsets_) {
      for (Index i = 0; i < extents[axis]; ++i) finer.push_back(offset + (i + halo(axis)) * strides[axis]);
    }
    offsets_ = std::move(finer);
  }
  with_element(type, [&]<class T>(T) {
    std::vector<T> host(elements_, narrow<T>(fence));
    for (std::size_t i = 0; i < offsets_.size(); ++i) host[offsets_[i]] = narrow<T>(array.values.at(i));
    memory_ = copy_to(backend, host.data(), elements_ * element_bytes(type));
  });
  view_ = {memory_.get() + start * element_bytes(type), whole, type, backend.device()};
  if (where.halo > 0) view_ = view_.crop({where.halo}, {where.halo});
}

Array Placed::read() const {
  Array array{shape_};
  with_element(view_.type, [&]<class T>(T) {
    std::vector<T> host(elements_);
    backend_->download(host.data(), memory_.get(), elements_ * element_bytes(view_.type));
    backend_->finish();
    for (std::size_t i = 0; i < offsets_.size(); ++i)
      array.values[i] = static_cast<Wide<T>>(std::exchange(host[offsets_[i]], narrow<T>(fence)));
    EXPECT_TRUE(std::ranges::all_of(host, [](T value) { return static_cast<Wide<T>>(value) == fence; }))
        << "something was written outside the view";
  });
  return array;
}

}  // namespace gsyn::test
