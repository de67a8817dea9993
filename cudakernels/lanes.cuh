#pragma once

#include <algorithm>

#include "compute/ops/blend.hpp"
#include "core/layout.hpp"

namespace gsyn::cuda {

/// The elements that a thread moves at once, where they are aligned.
template <class T>
inline constexpr int widest = std::min<int>(Layout::vector_bytes / sizeof(T), 8);
inline constexpr int vector_width = widest<float>;

/// `Width` neighbouring elements as they lie in memory. They move in one access.
template <class T, int Width>
struct alignas(std::min<Index>(Width * sizeof(T), Layout::vector_bytes)) Packed {
  T element[Width];

  __device__ static Packed load(const T* address) { return *reinterpret_cast<const Packed*>(address); }
  __device__ void store(T* address) const { *reinterpret_cast<Packed*>(address) = *this; }
};

/// `Width` neighbouring values in the type that a kernel computes in.
template <int Width, class Number = float>
struct alignas(Packed<Number, Width>) Lanes {
  Number lane[Width];

  __device__ static Lanes all(Number value) {
    Lanes lanes;
#pragma unroll
    for (Number& each : lanes.lane) each = value;
    return lanes;
  }
  template <class T>
  __device__ static Lanes of(const Packed<T, Width>& packed) {
    Lanes lanes;
#pragma unroll
    for (int i = 0; i < Width; ++i) lanes.lane[i] = static_cast<Number>(packed.element[i]);
    return lanes;
  }
  template <class T>
  __device__ static Lanes load(const T* address) {
    return of(Packed<T, Width>::load(address));
  }
  template <class T>
  __device__ void store(T* address) const {
    Packed<T, Width> packed;
#pragma unroll
    for (int i = 0; i < Width; ++i) packed.element[i] = narrow<T>(lane[i]);
    packed.store(address);
  }

  /// What `blend` needs of the output. Loading it early overlaps the wait with that for the input.
  template <class T>
  __device__ static Lanes load_for(BlendIn<Number> blend, const T* address) {
    return blend.beta == 0 ? all(0) : load(address);
  }
  template <class T>
  __device__ void blend_into(T* address, Lanes old, BlendIn<Number> blend) const {
#pragma unroll
    for (int i = 0; i < Width; ++i) old.lane[i] = blend.mix(lane[i], old.lane[i]);
    old.store(address);
  }
  template <class T>
  __device__ void blend_into(T* address, BlendIn<Number> blend) const {
    blend_into(address, load_for(blend, address), blend);
  }
};

template <class T, int Width>
using LanesOf = Lanes<Width, Wide<T>>;

/// Whether every one of the layouts that is present can be moved in groups of `width` features.
template <class... Layouts>
bool have_vectors(int width, const Layouts&... layouts) {
  return (... && (!layouts.present() || layouts.has_feature_vectors(width)));
}

/// Calls action(std::integral_constant) with the widest access for T where `vectorise` holds, and with 1 elsewhere.
template <class T, class Action>
void with_width(bool vectorise, const Action& action) {
  if (vectorise) return action(std::integral_constant<int, widest<T>>{});
  action(std::integral_constant<int, 1>{});
}

/// Returns action(T{}) for the floating types that are computed in float, and false for the others.
template <class Action>
bool with_float_sums(ElementType type, const Action& action) {
  if (type == ElementType::float32) return action(float{});
  if (type == ElementType::float16) return action(Float16{});
  return type == ElementType::bfloat16 && action(BFloat16{});
}

}  // namespace gsyn::cuda
