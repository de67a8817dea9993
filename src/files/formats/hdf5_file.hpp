#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/box.hpp"
#include "files/formats/hdf5_rows.hpp"

namespace gsyn {

/// An HDF5 file, or a group within one, of arrays, numbers and texts that are named by paths. Whatever is wrong with a
/// file that is read is an InputError. Any thread may call it: the calls of all files take turns.
class Hdf5File {
 public:
  static constexpr Index own_block_bytes = 512;
  enum class Mode { read, create };
  /// A checkpoint starts with a block that HDF5 leaves alone. A graph is as h5py writes it, and may come from anywhere,
  /// so only so much of it is read. So may recordings, whose file can be packed by gzip.
  enum class Content { checkpoint, graph, recordings };
  enum class Kind { absent, group, numbers, texts, other };
  enum class Type { float32, int32, float64, int64 };

  struct Numbers {
    Extents shape;
    std::vector<double> values;
    Type type;
  };

  Hdf5File(const std::filesystem::path& path, Mode mode, Content content = Content::checkpoint);

  std::vector<std::string> names() const;
  /// Whatever leads out of the file is `other`.
  Kind kind_of(const std::string& name) const;
  Hdf5File group(const std::string& name) const;
  /// Gives nothing where there is no such array.
  std::optional<Extents> shape_of(const std::string& name) const;
  /// For the types of four bytes, which are both passed as floats.
  std::vector<float> read(const std::string& name, const Box& box, Type type = Type::float32) const;
  Numbers numbers(const std::string& name) const;
  /// For recordings. Nothing unless it is a list of such rows. They can be read after this file is closed.
  std::optional<Hdf5Rows> rows(const std::string& name) const;
  std::optional<Index> number(const std::string& name) const;
  std::vector<std::string> texts(const std::string& name) const;
  std::string text(const std::string& name) const;
  /// Empty where there is none.
  std::string optional_text(const std::string& name) const { return shape_of(name) ? text(name) : ""; }
  std::string bytes(const std::string& name) const;

  Hdf5File add_group(const std::string& name);
  void add_array(const std::string& name, const Extents& shape, Type type = Type::float32);
  void write(const std::string& name, const Box& box, std::span<const float> values, Type type = Type::float32);
  void add_numbers(const std::string& name, const Extents& shape, std::span<const double> values, Type type);
  void add_number(const std::string& name, Index number);
  /// Of varying length, as Python's are.
  void add_texts(const std::string& name, const std::vector<std::string>& texts, const Extents& shape = {});
  void add_text(const std::string& name, const std::string& text);
  void add_bytes(const std::string& name, std::string_view bytes);
  /// Completes a new file. Its groups must be gone.
  void close();

 private:
  /// Owns one of HDF5's identifiers.
  class Handle {
   public:
    using Close = int (*)(std::int64_t);

    Handle(std::int64_t id, Close closer) : id_(id), close_(closer) {}
    Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)), close_(other.close_) {}
    ~Handle() { close(); }

    operator std::int64_t() const { return id_; }
    int close();

   private:
    std::int64_t id_;
    Close close_;
  };
  struct Shared;

  Hdf5File(const Hdf5File& parent, const std::string& name, std::int64_t id);
  std::string quoted(const std::string& name) const;
  std::int64_t checked(std::int64_t status, const std::string& name = {}) const;
  Handle open_root();
  bool lies_within(const std::string& name) const;
  Handle dataset(const std::string& name) const;
  Handle space(const Extents& shape) const;
  Handle selection(const Handle& array, const Box& box) const;
  Handle varying_text(int letters) const;
  Extents shape_within_limit(const std::string& name, Index weight) const;
  void add(const std::string& name, const Extents& shape, std::int64_t stored_type, std::int64_t type,
           const void* values);

  std::shared_ptr<Shared> file_;
  std::string location_;
  Handle id_;
};

}  // namespace gsyn
