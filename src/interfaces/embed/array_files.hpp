#pragma once

#include <list>

#include "files/formats/memory_file.hpp"
#include "files/params/value.hpp"
#include "gsyn/embed.hpp"

namespace gsyn::embed {

/// Gives paths to the arrays that stand for files: in memory, or in an output folder, which must describe its model.
class ArrayFiles {
 public:
  /// With `takes_held`, the arrays that a front end has made become such files too.
  ArrayFiles(std::map<std::string, Bytes> arrays, std::optional<std::filesystem::path> output, bool takes_held);

  /// Puts each one's path in place of its name.
  void place_in(Value& params);

 private:
  std::filesystem::path add(const std::string& name, const Bytes& contents);

  std::map<std::string, Bytes> arrays_;
  std::optional<std::filesystem::path> output_;
  bool takes_held_;
  std::list<MemoryFile> files_;
};

}  // namespace gsyn::embed
