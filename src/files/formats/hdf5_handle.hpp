#pragma once

#include <cstdint>
#include <utility>

namespace gsyn {

/// Owns one of HDF5's identifiers.
class Hdf5Handle {
 public:
  using Close = int (*)(std::int64_t);

  Hdf5Handle(std::int64_t id, Close closer) : id_(id), close_(closer) {}
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;
  ~Hdf5Handle() { close(); }

  operator std::int64_t() const { return id_; }
  int close() { return id_ < 0 ? 0 : close_(std::exchange(id_, -1)); }

 private:
  std::int64_t id_;
  Close close_;
};

/// Sets the library up, and gives the properties with which gsyn opens files. It is negative where that fails.
Hdf5Handle hdf5_access();

}  // namespace gsyn
