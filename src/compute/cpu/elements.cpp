#include "compute/cpu/elements.hpp"

namespace gsyn::cpu {
namespace {

// Calls visit(i, element). The contiguous case has a loop of its own, which can be vectorised.
template <class Void, class Visit>
void for_run(const View<Void>& view, const Dims& first, Index count, Index step, const Visit& visit) {
  with_element(view.layout.type, [&]<class T>(T) {
    auto* elements = &view.template as<T>()[first];
    if (step == 1) {
      for (Index i = 0; i < count; ++i) visit(i, elements[i]);
    } else {
      for (Index i = 0; i < count; ++i) visit(i, elements[i * step]);
    }
  });
}

}  // namespace

void read_run(const View<const void>& view, const Dims& first, Index count, double* values) {
  for_run(view, first, count, view.stride().f, [values](Index i, auto element) { values[i] = element; });
}

void write_run(const View<void>& view, const Dims& first, Index count, const double* values, Blend blend) {
  for_run(view, first, count, view.stride().f, [=](Index i, auto& element) { blend.store(element, values[i]); });
}

void add_run(const View<const void>& view, const Dims& first, Index count, double factor, double* sums,
             Index Dims::*axis) {
  for_run(view, first, count, view.stride().*axis, [=](Index i, auto element) { sums[i] += factor * element; });
}

}  // namespace gsyn::cpu
