#include "files/formats/npy_header.hpp"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr Index longest_header = 65535;
constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

// Reads the Python dictionary literal that is the header.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, NpyItems items) : rest_(text), items_(items) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string_view> seen;
    expect("{");
    while (!take("}")) {
      const std::string_view key = text();
      expect(":");
      if (key == "descr" && items_ == NpyItems::numbers_or_records && take("[")) {
        record_type(header);
      } else if (key == "descr") {
        element_type(header);
      } else if (key == "fortran_order") {
        header.fortran_order = take("True");
        if (!header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape = extents();
      } else {
        damaged();
      }
      seen.insert(key);
      take(",");
    }
    if (seen.size() != 3) damaged();
    return header;
  }

 private:
  [[noreturn]] static void damaged() { throw InputError("has a damaged header"); }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) damaged();
  }

  std::string_view text() {
    take("u");  // Python 2 wrote Unicode so
    const bool double_quoted = take("\"");
    if (!double_quoted) expect("'");
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != (double_quoted ? '"' : '\'')) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) damaged();
    const std::string_view inside = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return inside;
  }

  std::vector<Index> extents() {
    std::vector<Index> shape;
    expect("(");
    while (!take(")")) {
      Index extent = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (parsed.ec != std::errc() || extent < 0) damaged();
      rest_.remove_prefix(parsed.ptr - rest_.data());
      shape.push_back(extent);
      take("L");  // Python 2 wrote long integers so
      take(",");
    }
    return shape;
  }

  std::string_view type_name(bool& swapped) {
    std::string_view type = text();
    if (type.find_first_of("<>|=") == 0) {
      swapped = (type[0] == '<' || type[0] == '>') && type[0] != native_order;
      type.remove_prefix(1);
    }
    return type;
  }

  void element_type(NpyHeader& header) {
    static const std::set<std::string_view> real_types{"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                                       "u4", "u8", "f2", "f4", "f8", "f16"};
    if (take("[")) throw InputError("holds records with named fields; expected an array of real numbers");
    const std::string_view type = type_name(header.swapped);
    if (!real_types.contains(type)) {
      std::string found = "values of type " + quote(type);
      if (type.starts_with('c')) found = "complex numbers";
      if (type.starts_with('O')) found = "Python objects";
      if (type.starts_with('U') || type.starts_with('S')) found = "text";
      throw InputError(fmt::format("holds {}; expected booleans, integers or floats", found));
    }
    header.kind = type[0];
    header.item_bytes = std::stoi(std::string(type.substr(1)));
  }

  void record_type(NpyHeader& header) {
    header.kind = 'V';
    header.fields.clear();
    header.item_bytes = field_list(header.fields, 1);
  }

  // Reads tuples of a name, a type and perhaps a shape, and returns their bytes. Padding has no name.
  Index field_list(std::vector<NpyField>& fields, int depth) {
    constexpr int deepest = 32;
    if (depth > deepest) throw InputError(fmt::format("has records that nest more than {} deep", deepest));
    Index record_bytes = 0;
    while (!take("]")) {
      expect("(");
      NpyField field{.name = "", .type = "record", .offset = record_bytes};
      field_names(field);
      expect(",");
      std::vector<NpyField> inner;
      Index bytes = 0;
      if (take("[")) {
        bytes = field_list(inner, depth + 1);
      } else {
        field.type = type_name(field.swapped);
        bytes = bytes_of_type(field.type);
      }
      take(",");
      if (!take(")")) {
        field.type = "array";
        for (const Index extent : extents()) bytes = within_record(bytes * within_record(extent));
        expect(")");
      }
      take(",");
      record_bytes = within_record(record_bytes + bytes);
      if (!field.name.empty()) fields.push_back(std::move(field));
    }
    return record_bytes;
  }

  // A field with a title has the pair (title, name).
  void field_names(NpyField& field) {
    const bool has_title = take("(");
    if (has_title) {
      field.title = text();
      expect(",");
    }
    field.name = text();
    if (has_title) expect(")");
  }

  // A type is a letter and a size, and for dates also a unit.
  static Index bytes_of_type(std::string_view type) {
    if (type.starts_with('O')) throw InputError("holds Python objects; expected fields of fixed size");
    Index size = 0;
    if (type.empty() || std::from_chars(type.data() + 1, type.data() + type.size(), size).ec != std::errc() || size < 0)
      damaged();
    return within_record(within_record(size) * (type[0] == 'U' ? 4 : 1));
  }

  static Index within_record(Index size) {
    constexpr Index longest_record = Index{1} << 24;
    if (size > longest_record) throw InputError("has records of more than 16 MiB each");
    return size;
  }

  std::string_view rest_;
  NpyItems items_;
};

void require_data(const NpyHeader& header, Index file_bytes) {
  auto needed = static_cast<double>(header.item_bytes);
  for (const Index extent : header.shape) needed *= static_cast<double>(extent);
  if (!(needed <= static_cast<double>(file_bytes - header.data_offset))) {
    throw InputError(fmt::format("is cut off: it has {} bytes of data, and its shape {} needs {:.0f}",
                                 file_bytes - header.data_offset, format_list(header.shape), needed));
  }
}

// MNIST's format: two zeros, a type, a count of axes, and then their extents and the items, all big-endian.
std::optional<NpyHeader> parse_idx(std::string_view start) {
  const std::map<char, std::pair<char, Index>> types{{0x08, {'u', 1}}, {0x09, {'i', 1}}, {0x0B, {'i', 2}},
                                                     {0x0C, {'i', 4}}, {0x0D, {'f', 4}}, {0x0E, {'f', 8}}};
  if (start.size() < 4 || start[0] != 0 || start[1] != 0 || !types.contains(start[2]) || start[3] <= 0)
    return std::nullopt;
  NpyHeader header;
  std::tie(header.kind, header.item_bytes) = types.at(start[2]);
  header.swapped = header.item_bytes > 1 && std::endian::native == std::endian::little;
  header.data_offset = 4 + 4 * Index{start[3]};
  if (std::ssize(start) < header.data_offset) throw InputError("is cut off within its header");
  header.shape.resize(static_cast<unsigned char>(start[3]));
  for (Index at = 4; at < header.data_offset; ++at) {
    Index& extent = header.shape[at / 4 - 1];
    extent = extent * 256 + static_cast<unsigned char>(start[at]);
  }
  return header;
}

NpyHeader parse_start(std::string_view start, NpyItems items) {
  if (start.empty()) throw InputError("is empty; expected a .npy array");
  if (start.starts_with("PK")) {
    throw InputError("is a zip archive, such as .npz or .pt; expected one array, as numpy.save writes it");
  }
  if (!magic.starts_with(start.substr(0, magic.size()))) {
    throw InputError("is not a .npy file; expected one array, as numpy.save writes it");
  }
  const auto byte = [start](std::size_t at) -> Index {
    if (at >= start.size()) throw InputError("is cut off within its header");
    return static_cast<unsigned char>(start[at]);
  };
  const Index version = byte(magic.size());
  if (version < 1 || version > 3) throw InputError(fmt::format("has .npy version {}; expected 1, 2 or 3", version));
  const Index text_offset = version == 1 ? 10 : 12;
  Index length = 0;
  for (Index at = text_offset - 1; at >= 8; --at) length = length * 256 + byte(at);
  if (length > longest_header) {
    throw InputError(fmt::format("has a header of {} bytes; the limit is {}", length, longest_header));
  }
  byte(text_offset + length - 1);

  NpyHeader header = HeaderParser(start.substr(text_offset, length), items).parse();
  header.data_offset = text_offset + length;
  return header;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view start, Index file_bytes, NpyItems items, const std::string& subject) {
  try {
    const std::optional<NpyHeader> idx = items == NpyItems::numbers ? parse_idx(start) : std::nullopt;
    NpyHeader header = idx ? *idx : parse_start(start, items);
    require_data(header, file_bytes);
    return header;
  } catch (const InputError& error) {
    throw InputError(subject + " " + error.what());
  }
}

NpyHeader read_npy_header(const InputFile& file, NpyItems items) {
  const Index file_bytes = file.size();
  std::string start(std::min(file_bytes, npy_start_bytes), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return parse_npy_header(start, file_bytes, items, quote(file.path().string()));
}

std::string format_npy_header(const std::vector<Index>& shape, std::string_view type) {
  constexpr Index widest_extent = 20;
  constexpr Index data_alignment = 64;
  constexpr Index preamble = 10;
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({},), }}", native_order, type,
                                 fmt::join(shape, ", "));
  const Index longest = std::ssize(text) + widest_extent - std::ssize(std::to_string(shape.front()));
  const Index length = round_up(preamble + longest + 1, data_alignment) - preamble;
  text.resize(length - 1, ' ');
  return std::string(magic) + '\1' + '\0' + static_cast<char>(length % 256) + static_cast<char>(length / 256) + text +
         '\n';
}

}  // namespace gsyn
