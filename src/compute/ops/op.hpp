#pragma once

#include <any>
#include <string_view>
#include <typeindex>
#include <utility>

#include "compute/ops/blend.hpp"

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

}  // namespace gsyn
