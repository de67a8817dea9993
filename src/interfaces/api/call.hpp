#pragma once

#include <initializer_list>

#include "gsyn/ops.hpp"
#include "interfaces/api/arguments.hpp"
#include "interfaces/api/context_impl.hpp"

namespace gsyn::api {

/// One call of a public function: its checked tensors, and the kernels that it needs.
class Call : public Arguments {
 public:
  Call(Context& context, std::string_view function) : Arguments(function), impl_(ContextImpl::of(context)) {}

  /// The view's type, which must be a floating one or among `integers`.
  ElementType type(std::string_view argument, ElementType found,
                   std::initializer_list<ElementType> integers = {}) const;
  Blend blend(const ops::Scaling& scaling, ElementType data) const {
    return {number("alpha", scaling.alpha, data), number("beta", scaling.beta, data)};
  }

  template <class Data>
  View<const void> input(std::string_view argument, const BasicTensorView<Data>& view, const Form& expected,
                         ElementType type) {
    return admit({argument, view.data, false}, view.device,
                 checked_layout(argument, view.shape, view.strides, view.type, expected, type));
  }
  View<void> output(std::string_view argument, const TensorView& view, const Form& expected, ElementType type);

  template <class Op>
  void add(const Op& op, std::vector<View<const void>> inputs, std::vector<View<void>> outputs, Blend how) {
    const auto equal = [](const AnyOp& a, const AnyOp& b) { return a.as<Op>() == b.as<Op>(); };
    orders_.push_back({op, equal, {std::move(inputs), std::move(outputs)}, how});
  }
  /// Runs the kernels that were added, and this one after them.
  template <class Op>
  void run(const Op& op, std::vector<View<const void>> inputs, std::vector<View<void>> outputs, Blend how) {
    add(op, std::move(inputs), std::move(outputs), how);
    impl_.run(orders_);
  }

 private:
  struct Claim {
    std::string_view argument;
    const void* first;
    bool written;
    Index bytes = 0;  ///< from the first element up to the first gap
  };

  Layout checked_layout(std::string_view argument, const TensorShape& shape, const Extents& strides, ElementType found,
                        const Form& expected, ElementType type) const;
  View<const void> admit(Claim claim, Device device, Layout where);

  ContextImpl& impl_;
  std::vector<Claim> claims_;
  std::vector<OpCall> orders_;
};

}  // namespace gsyn::api
