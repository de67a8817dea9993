#include <optional>

#include "files/formats/npy_reader.hpp"
#include "target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  const fuzz::MemoryFile file({data, size});
  std::optional<NpyReader> reader;
  try {
    reader.emplace(file.path());
  } catch (const InputError&) {
    return 0;
  }
  // A file that was accepted must be readable to its end.
  Index values = 0;
  reader->for_each_value<double>([&values](Index, double) { ++values; });
  fuzz::require(values <= static_cast<Index>(size), "an array has more values than its file has bytes");
  if (values == 0 || values > fuzz::most_values) return 0;
  std::vector<float> row(reader->row_length());
  for (const Index index : {reader->rows() - 1, Index{0}, reader->rows() / 2}) reader->read_rows(index, 1, row.data());
  return 0;
}
