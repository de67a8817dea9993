#pragma once

// What gsyn's device headers take from the standard library and the CUDA runtime, for NVRTC, which has neither. What
// only host functions use is just declared.

using cudaStream_t = struct CUstream_st*;

namespace std {

using size_t = unsigned long;
using uintptr_t = unsigned long;
using int8_t = signed char;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
enum class byte : unsigned char {};

template <class T, size_t Count>
struct array {
  T items[Count];

  constexpr T& operator[](size_t i) { return items[i]; }
  constexpr const T& operator[](size_t i) const { return items[i]; }
  T* begin();
  T* end();
  bool operator==(const array&) const = default;
};

template <bool Condition, class Yes, class No>
struct conditional {
  using type = Yes;
};
template <class Yes, class No>
struct conditional<false, Yes, No> {
  using type = No;
};
template <bool Condition, class Yes, class No>
using conditional_t = typename conditional<Condition, Yes, No>::type;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class T>
inline constexpr bool is_same_v<T, T> = true;
template <class T>
inline constexpr bool is_const_v = is_same_v<T, const T>;
template <class T>
inline constexpr bool is_void_v = is_same_v<const T, const void>;
template <class T>
inline constexpr bool is_pointer_v = false;
template <class T>
inline constexpr bool is_pointer_v<T*> = true;
template <class T>
inline constexpr bool is_integral_v = is_same_v<T, int8_t> || is_same_v<T, int32_t>;
template <class From, class To>
inline constexpr bool is_convertible_v = requires(From from, void (*take)(To)) {
  take(from);
};

template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
struct span {
  T& operator[](size_t i) const;
};
template <class T>
class optional;
template <class T>
struct numeric_limits;
template <>
struct numeric_limits<int> {
  static constexpr int max() { return 0x7FFFFFFF; }
};
template <>
struct numeric_limits<long> {
  static constexpr long max() { return 0x7FFFFFFFFFFFFFFF; }
};
struct runtime_error {};
using string_view = const char*;
template <class T, T Value>
struct integral_constant;
template <class To, class From>
To bit_cast(From from);
constexpr int bit_width(unsigned value) { return value == 0 ? 0 : 1 + bit_width(value >> 1U); }
int countr_zero(unsigned value);
int popcount(unsigned value);
using ::fmax;
using ::fmin;
using ::memcpy;
using ::rint;

}  // namespace std
