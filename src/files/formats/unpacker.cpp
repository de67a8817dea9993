#include "files/formats/unpacker.hpp"

#include <fmt/core.h>
#include <lz4frame.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "core/error.hpp"

namespace gsyn {

Unpacker::Unpacker(Method method) {
  if (method == Method::lz4) {
    LZ4F_dctx* made = nullptr;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&made, LZ4F_VERSION)) != 0) throw std::bad_alloc();
    step_ = [state = std::shared_ptr<LZ4F_dctx>(made, LZ4F_freeDecompressionContext)](auto from, auto into) {
      std::size_t read = from.size();
      std::size_t written = into.size();
      const std::size_t status = LZ4F_decompress(state.get(), into.data(), &written, from.data(), &read, nullptr);
      if (LZ4F_isError(status) != 0) throw InputError(fmt::format("has bad LZ4 data ({})", LZ4F_getErrorName(status)));
      return Progress{read, written, status == 0};
    };
    return;
  }
  const std::shared_ptr<ZSTD_DCtx> state(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!state) throw std::bad_alloc();
  step_ = [state](auto from, auto into) {
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{into.data(), into.size(), 0};
    const std::size_t status = ZSTD_decompressStream(state.get(), &out, &in);
    if (ZSTD_isError(status) != 0) throw InputError(fmt::format("has bad Zstd data ({})", ZSTD_getErrorName(status)));
    return Progress{in.pos, out.pos, status == 0};
  };
}

std::span<const std::uint8_t> Unpacker::unpack(std::span<const std::uint8_t> frame, Index most) {
  constexpr Index least_room = Index{1} << 16;
  Index size = 0;
  for (bool has_ended = false; !has_ended || !frame.empty();) {
    // The room follows what has come out, and not what the frame states.
    if (size == std::ssize(bytes_)) {
      const Index room = 2 * size < most ? std::max(2 * size, least_room) : most + 1;
      bytes_.reserve(room);
      bytes_.resize(room);
    }
    const Progress made = step_(frame, std::span(bytes_).subspan(size));
    if (made.read == 0 && made.written == 0 && !made.has_ended) throw InputError("ends within its packed data");
    frame = frame.subspan(made.read);
    size += static_cast<Index>(made.written);
    has_ended = made.has_ended;
    if (size > most) throw InputError(fmt::format("unpacks to more than the limit of {} bytes", most));
  }
  return std::span(bytes_).first(size);
}

}  // namespace gsyn
