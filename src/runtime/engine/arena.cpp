#include "runtime/engine/arena.hpp"

#include <bit>

namespace gsyn {
namespace {

Storage storage_of(const ValueType& packed) { return packed.is_real() ? Storage::real : packed.packing(); }

// Calls visit(place from the first word on, place among the values) for each element.
template <class Visit>
void for_each_stored(const Layout& layout, Storage storage, const Visit& visit) {
  const Index skipped = layout.offset - layout.offset % (32 / element_bits(storage));
  for (Index first = 0; first < layout.extent.count(); first += layout.extent.f) {
    const Index cell = layout.at(unravel(first, layout.extent)) - skipped;
    for (Index f = 0; f < layout.extent.f; ++f) visit(cell + f, first + f);
  }
}

}  // namespace

Arena::Arena(const Graph& graph, Backend& backend) : graph_(graph), backend_(backend) {
  const std::shared_ptr<std::byte> all = backend.allocate(graph.arena_bytes);
  for (BufferId i = 0; i < graph.buffers.size(); ++i) {
    const Buffer& buffer = graph.buffers[i];
    shares_.emplace_back(buffer.bytes() > 0 ? all.get() + buffer.offset : nullptr, [all](std::byte* /*own*/) {});
    if (buffer.weights != nullptr) upload(i, buffer.weights->load().data());
    if (!buffer.write_table || buffer.bytes() == 0) continue;
    std::vector<std::byte> staged(backend.device() == Device::cpu ? 0 : buffer.bytes());
    buffer.write_table(staged.empty() ? address(i) : staged.data());
    if (!staged.empty()) upload(i, staged.data());
  }
}

void Arena::reset(BufferId id) const {
  const Buffer& buffer = graph_.buffers[id];
  if (buffer.weights == nullptr && !buffer.write_table && !buffer.is_built && buffer.bytes() > 0)
    backend_.clear(address(id), buffer.bytes());
  if (buffer.weights == nullptr || !buffer.weights->adapts) return;
  backend_.finish();
  upload(id, buffer.weights->load().data());
}

void Arena::upload(BufferId buffer, const void* host) const {
  if (address(buffer) == nullptr) return;
  backend_.upload(address(buffer), host, graph_.buffers[buffer].bytes());
  backend_.finish();
}

std::span<std::byte> Arena::bytes_of(const Operand& operand, Storage storage) const {
  const Index per_word = 32 / element_bits(storage);
  std::byte* buffer = address(*operand.buffer);
  return {buffer + float_bytes(operand.layout.offset / per_word),
          buffer + float_bytes(ceil_div(operand.layout.offset + operand.layout.span(), per_word))};
}

std::vector<std::uint32_t> Arena::download(std::span<std::byte> device) const {
  std::vector<std::uint32_t> words(device.size() / sizeof(std::uint32_t));
  backend_.download(words.data(), device.data(), std::ssize(device));
  backend_.finish();
  return words;
}

std::vector<float> Arena::read(const Operand& operand, const ValueType& packed) const {
  const Storage storage = storage_of(packed);
  std::vector<float> values(operand.layout.extent.count());
  if (values.empty()) return values;
  const std::span<std::byte> device = bytes_of(operand, storage);
  if (packed.is_real() && operand.layout.is_nhwc()) {
    backend_.download(values.data(), device.data(), std::ssize(device));
    backend_.finish();
    return values;
  }
  const std::vector<std::uint32_t> words = download(device);
  const PackedReader reader{words.data(), storage};
  for_each_stored(operand.layout, storage, [&](Index at, Index i) {
    values[i] = packed.is_real() ? std::bit_cast<float>(words[at]) : packed.value_of(reader.count(at));
  });
  return values;
}

void Arena::write(const Operand& operand, std::span<const float> values, const ValueType& packed) const {
  if (operand.layout.extent.count() == 0) return;
  const Storage storage = storage_of(packed);
  const std::span<std::byte> device = bytes_of(operand, storage);
  const bool is_plain = packed.is_real() && operand.layout.is_nhwc();
  std::vector<std::uint32_t> words;
  if (!is_plain) {
    words = download(device);
    const Index bits = element_bits(storage);
    const std::uint32_t mask = ~0U >> (32 - bits);
    for_each_stored(operand.layout, storage, [&](Index at, Index i) {
      const std::uint32_t element =
          packed.is_real() ? std::bit_cast<std::uint32_t>(values[i]) : packed.count_of(values[i]);
      const Index shift = at * bits % 32;
      std::uint32_t& word = words[at * bits / 32];
      word = (word & ~(mask << shift)) | (element & mask) << shift;
    });
  }
  backend_.upload(device.data(), is_plain ? static_cast<const void*>(values.data()) : words.data(), std::ssize(device));
  backend_.finish();
}

}  // namespace gsyn
