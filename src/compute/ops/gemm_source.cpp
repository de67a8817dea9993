#include "compute/ops/gemm_source.hpp"

namespace gsyn {

GemmSource::GemmSource(const ImplicitGemm& gemm, const Signature& signature, Kernel& kernel)
    : shape_{.activity = {},
             .storage = signature.storage,
             .source = gemm.source,
             .padded = gemm.padded,
             .shift = gemm.shift,
             .frame = round_up(gemm.source.span(), frame_unit),
             .elements = gemm.source.span()},
      storage_(read_as(gemm, signature.storage)) {
  const Index elements = signature.steps * shape_.frame;
  if (!is_packed(storage_)) bits_offset_ = kernel.reserve_scratch(bit_bytes(elements));
  if (storage_ == Storage::real && gemm.padded) values_offset_ = kernel.reserve_scratch(float_bytes(elements));
}

std::optional<Marking> GemmSource::marking(const Binding& io) const {
  if (is_packed(storage_)) return std::nullopt;
  Marking marking = shape_;
  marking.activity = io.input(0);
  marking.bits = reinterpret_cast<std::uint32_t*>(io.scratch + bits_offset_);
  if (values_offset_ >= 0) marking.values = io.scratch_at(values_offset_);
  return marking;
}

GemmInput GemmSource::input(const Binding& io) const {
  const Layout& layout = io.inputs[0].layout;
  const std::optional<Marking> made = marking(io);
  if (!made)
    return {io.input<std::uint32_t>(0).buffer, layout.offset, layout.frame, nullptr, 0, storage_ == Storage::counts};
  GemmInput input{made->bits, 0, made->frame, made->values, made->frame};
  if (storage_ == Storage::real && !shape_.padded) {
    input.values = io.input(0).data();
    input.value_frame = layout.frame;
  }
  return input;
}

}  // namespace gsyn
