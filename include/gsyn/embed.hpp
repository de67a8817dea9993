#pragma once

// What both ways of embedding gsyn share. docs/guides/embedding.md explains them.
//
// Bad params and bad arguments throw std::invalid_argument with the command line's messages. Any other failure throws
// another std::exception. Nothing is printed, and the process is never ended.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gsyn/tensor.hpp"

namespace gsyn::embed {

/// The contents of a file. They must not change while gsyn has a copy of the pointer.
struct Bytes {
  std::shared_ptr<const void> data;
  std::size_t size = 0;
};

struct Params {
  /// Messages name it, and paths in the params are relative to its folder.
  std::string file = "params";
  std::optional<std::string> text{};  ///< YAML, in place of the file's contents
  std::vector<std::string> set{};     ///< as for --set
  std::vector<std::string> plugins{};
  std::string precision = "float32";
  /// In place of the .npy files that the params call by these names.
  std::map<std::string, Bytes> arrays{};
  /// For a .nir file: the flags of `gsyn convert`, such as {"from", "snntorch"}.
  std::map<std::string, std::string> nir{};
};

/// Floats of gsyn's own, in the memory of the device that computes.
struct Array {
  /// The first element. The memory lasts as long as any copy of this pointer.
  std::shared_ptr<float> data;
  Extents shape;
  Extents strides;  ///< in elements
  Device device = Device::cpu;
  int card = 0;  ///< the CUDA device's number
  bool writable = true;
};

/// A copy on the host, without gaps.
struct Values {
  std::vector<float> data;
  Extents shape;
};

}  // namespace gsyn::embed
