#include "interfaces/api/call.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace gsyn::api {
namespace {

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

ElementType Call::type(std::string_view argument, ElementType found,
                       std::initializer_list<ElementType> integers) const {
  if (is_floating(found) || std::ranges::count(integers, found) > 0) return found;
  std::vector<std::string> names;
  for (const ElementType floating :
       {ElementType::float32, ElementType::float64, ElementType::float16, ElementType::bfloat16})
    names.emplace_back(element_name(floating));
  for (const ElementType integer : integers) names.emplace_back(element_name(integer));
  fail(argument, fmt::format("type {}", element_name(found)), format_choices(names));
}

View<void> Call::output(std::string_view argument, const TensorView& view, const Form& expected, ElementType type) {
  const View<const void> placed = admit({argument, view.data, true}, view.device,
                                        checked_layout(argument, view.shape, view.strides, view.type, expected, type));
  return {const_cast<void*>(placed.buffer), placed.layout};
}

Layout Call::checked_layout(std::string_view argument, const TensorShape& shape, const Extents& strides,
                            ElementType found, const Form& expected, ElementType type) const {
  const Form given = form(argument, shape);
  require_form(argument, given, expected);
  if (found != type) fail(argument, fmt::format("type {}", element_name(found)), element_name(type));
  return layout(argument, given, strides, type);
}

View<const void> Call::admit(Claim claim, Device device, Layout where) {
  const std::string_view argument = claim.argument;
  const Index size = element_bytes(where.type);
  const auto address = [&claim] { return fmt::format("the address {}", claim.first); };
  if (device != impl_.device())
    fail(argument, fmt::format("device {}", device_name(device)),
         fmt::format("{}, the context's", device_name(impl_.device())));
  if (claim.first == nullptr) fail(argument, "a null pointer", "the address of its first element");
  if (address_of(claim.first) % size != 0) fail(argument, address(), fmt::format("a multiple of {}", size));
  if (!impl_.backend().can_reach(claim.first))
    fail(argument, address() + " on the host or on another GPU", "memory of the context's GPU");

  // Views with gaps may interleave, so only what they are sure to cover is compared.
  claim.bytes = where.span() == where.extent.count() ? where.bytes() : size;
  for (const Claim& other : claims_) {
    const bool overlap = address_of(claim.first) < address_of(other.first) + other.bytes &&
                         address_of(other.first) < address_of(claim.first) + claim.bytes;
    if (overlap && (claim.written || other.written))
      fail(argument, fmt::format("memory that overlaps {}", other.argument), "an output to have memory of its own");
  }
  claims_.push_back(claim);

  // Kernels judge alignment by the offset.
  const auto excess = static_cast<Index>(address_of(claim.first) % Layout::vector_bytes);
  where.offset = excess / size;
  return {static_cast<const std::byte*>(claim.first) - excess, where};
}

}  // namespace gsyn::api
