#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "files/formats/hdf5_handle.hpp"
#include "frontends/nir/graph.hpp"

namespace gsyn::nir {

/// A group of an HDF5 file as h5py writes them. It follows nothing that leads out of the file.
class Hdf5Group {
 public:
  enum class Kind { absent, group, numbers, texts, other };

  /// The root of a user's file. Whatever is wrong with it is an InputError.
  static Hdf5Group open(const std::filesystem::path& path);
  /// The root of a new file, which `close` completes.
  static Hdf5Group create(const std::filesystem::path& path);

  std::vector<std::string> names() const;
  Kind kind_of(const std::string& name) const;
  Hdf5Group group(const std::string& name) const;
  Array numbers(const std::string& name) const;
  std::vector<std::string> texts(const std::string& name) const;

  Hdf5Group add_group(const std::string& name);
  void add(const std::string& name, const Array& array);
  void add(const std::string& name, const std::vector<std::string>& texts, const Extents& shape = {});
  void close();

 private:
  struct File;

  Hdf5Group(std::shared_ptr<File> file, std::string location, std::int64_t id);
  std::int64_t checked(std::int64_t status, const std::string& name = {}) const;
  Hdf5Handle dataset(const std::string& name) const;
  Extents shape_of(const Hdf5Handle& stored, const std::string& name, Index weight) const;
  void write(const std::string& name, const Extents& shape, std::int64_t stored_type, std::int64_t type,
             const void* values);

  std::shared_ptr<File> file_;
  std::string location_;
  Hdf5Handle id_;
};

}  // namespace gsyn::nir
