#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/box.hpp"
#include "files/formats/hdf5_handle.hpp"

namespace gsyn {

/// An HDF5 file of arrays, numbers and texts, named by paths. It starts with a block that HDF5 leaves alone.
class Hdf5File {
 public:
  static constexpr Index own_block_bytes = 512;
  enum class Mode { read, create };
  /// Of an array. Either is passed as four bytes.
  enum class Type { float32, int32 };

  Hdf5File(std::filesystem::path path, Mode mode);

  /// Gives nothing where there is no such array.
  std::optional<Extents> shape_of(const std::string& name) const;
  std::vector<float> read(const std::string& name, const Box& box, Type type = Type::float32) const;
  std::optional<Index> number(const std::string& name) const;
  std::string text(const std::string& name) const;
  /// Empty where there is none.
  std::string optional_text(const std::string& name) const { return shape_of(name) ? text(name) : ""; }
  std::string bytes(const std::string& name) const;

  void add_array(const std::string& name, const Extents& shape, Type type = Type::float32);
  void write(const std::string& name, const Box& box, std::span<const float> values, Type type = Type::float32);
  void add_number(const std::string& name, Index number);
  void add_text(const std::string& name, const std::string& text);
  void add_bytes(const std::string& name, std::string_view bytes);
  void close();

 private:
  using Handle = Hdf5Handle;

  std::int64_t checked(std::int64_t status) const;
  Handle open(Mode mode) const;
  Handle dataset(const std::string& name) const;
  Handle add(const std::string& name, std::int64_t type, const Extents& shape);
  Handle space(const Extents& shape) const;
  Handle text_type(std::size_t length) const;
  void select(const Handle& within, const Box& box) const;

  std::filesystem::path path_;
  Mode mode_;
  Handle file_;
};

}  // namespace gsyn
