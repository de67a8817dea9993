#include "ops/gather_source.hpp"

namespace gsyn {

GatherSource::GatherSource(const Gather& gather, const Signature& signature, Kernel& kernel)
    : shape_{.activity = {},
             .source = gather.source,
             .padded = gather.padded,
             .shift = gather.shift,
             .frame = round_up(gather.source.span(), frame_unit),
             .elements = gather.source.span()},
      coding_(signature.coding) {
  const Index elements = signature.steps * shape_.frame;
  if (coding_ != Coding::bits) bits_offset_ = kernel.reserve_scratch(bit_bytes(elements));
  if (coding_ == Coding::real && gather.padded) values_offset_ = kernel.reserve_scratch(float_bytes(elements));
}

std::optional<Marking> GatherSource::marking(const Binding& io) const {
  if (coding_ == Coding::bits) return std::nullopt;
  Marking marking = shape_;
  marking.activity = io.input(0);
  marking.bits = reinterpret_cast<std::uint32_t*>(io.scratch + bits_offset_);
  if (values_offset_ >= 0) marking.values = io.scratch_at(values_offset_);
  return marking;
}

GatherInput GatherSource::input(const Binding& io) const {
  const Layout& layout = io.inputs[0].layout;
  const std::optional<Marking> made = marking(io);
  if (!made) return {io.input<std::uint32_t>(0).buffer, layout.offset, layout.frame, nullptr, 0};
  GatherInput input{made->bits, 0, made->frame, made->values, made->frame};
  if (coding_ == Coding::real && !shape_.padded) {
    input.values = io.input(0).data();
    input.value_frame = layout.frame;
  }
  return input;
}

}  // namespace gsyn
