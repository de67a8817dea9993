#pragma once

#include <any>
#include <string_view>
#include <typeindex>
#include <utility>

#include "core/element.hpp"

namespace gsyn {

struct OpTraits;

/// Any op: a plain struct that describes a computation and holds no memory. Its comment lists its operands. The set
/// is open, since a type becomes an op by having a `name` and a kernel in a KernelTable.
class AnyOp {
 public:
  AnyOp() = default;
  template <class Op, class = decltype(Op::name)>
  AnyOp(Op op) : name_(Op::name), op_(std::move(op)) {
    if constexpr (requires(OpTraits & traits) { op.describe(traits); })
      describe_ = [](const std::any& own, OpTraits& traits) { std::any_cast<const Op&>(own).describe(traits); };
  }

  std::string_view name() const { return name_; }
  void describe(OpTraits& traits) const {
    if (describe_ != nullptr) describe_(op_, traits);
  }
  std::type_index type() const { return op_.type(); }
  template <class Op>
  bool is() const {
    return type() == typeid(Op);
  }
  template <class Op>
  const Op& as() const {
    return std::any_cast<const Op&>(op_);
  }

 private:
  std::string_view name_;
  std::any op_;
  void (*describe_)(const std::any&, OpTraits&) = nullptr;
};

/// How an op writes: out = alpha · result + beta · out. With beta 0 the old value is not read.
template <class Factor>
struct BlendIn {
  Factor alpha = 1;
  Factor beta = 0;

  static constexpr BlendIn overwrite() { return {1, 0}; }
  static constexpr BlendIn add() { return {1, 1}; }

  /// What to store, worked out in the result's type.
  template <class Number>
  GSYN_HOST_DEVICE Number mix(Number result, Number old) const {
    const Number scaled = static_cast<Number>(alpha) * result;
    return beta == 0 ? scaled : scaled + static_cast<Number>(beta) * old;
  }
  template <class T, class Number>
  GSYN_HOST_DEVICE void store(T& out, Number result) const {
    out = narrow<T>(mix(result, beta == 0 ? Number{0} : static_cast<Number>(out)));
  }
  /// Kernels take it in the type that they compute in.
  template <class Other>
  operator BlendIn<Other>() const {
    return {static_cast<Other>(alpha), static_cast<Other>(beta)};
  }
  bool operator==(const BlendIn&) const = default;
};

using Blend = BlendIn<double>;

}  // namespace gsyn
