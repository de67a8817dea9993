#pragma once

#include <any>
#include <string_view>
#include <typeindex>
#include <utility>

#include "core/host_device.hpp"

namespace gsyn {

/// Any op: a plain struct that describes a computation and holds no memory. Its comment lists its operands. The set
/// is open, since a type becomes an op by having a `name` and a kernel in a KernelTable.
class AnyOp {
 public:
  AnyOp() = default;
  template <class Op, class = decltype(Op::name)>
  AnyOp(Op op) : name_(Op::name), op_(std::move(op)) {}

  std::string_view name() const { return name_; }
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
};

/// How an op writes: out = alpha · result + beta · out. With beta 0 the old value is not read.
struct Blend {
  float alpha = 1;
  float beta = 0;

  static constexpr Blend overwrite() { return {1, 0}; }
  static constexpr Blend add() { return {1, 1}; }

  template <class Number>
  GSYN_HOST_DEVICE void store(float& out, Number result) const {
    out = static_cast<float>(beta == 0 ? alpha * result : alpha * result + Number{beta} * out);
  }
  bool operator==(const Blend&) const = default;
};

}  // namespace gsyn
