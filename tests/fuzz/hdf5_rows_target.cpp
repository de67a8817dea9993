#include <algorithm>

#include "files/formats/hdf5_rows.hpp"
#include "target.hpp"

// The input is a row's reference, and then the file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  Hdf5Rows::Reference reference{};
  if (size < reference.size()) return 0;
  std::copy_n(data, reference.size(), reference.begin());
  const fuzz::MemoryFile memory(std::span(data, size).subspan(reference.size()));
  const Hdf5Rows rows{.file = InputFile(memory.path()), .item_bytes = 2, .references = {reference}};
  try {
    fuzz::require(std::ssize(rows.read(0)) == 2 * rows.length_of(0), "a row has another length than it states");
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
