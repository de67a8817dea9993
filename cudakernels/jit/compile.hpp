#pragma once

#include <string>
#include <string_view>

namespace gsyn::cuda {

/// One kernel to compile at run time.
struct KernelSource {
  std::string_view headers;  ///< embedded in gsyn
  std::string text;
  std::string entry;  ///< the kernel template with its arguments

  std::string key(int architecture) const;
};

struct Compiled {
  std::string symbol;
  std::string log;    ///< the assembler's, with the registers and the spills
  std::string image;  ///< machine code or, for a card that NVRTC does not know, PTX
};

/// Throws DeviceUnavailable without NVRTC.
void load_compiler();

/// From the cache, or else by NVRTC. It needs no GPU. `architecture` is such as 90.
/// One that NVRTC does not know gets PTX for the nearest that gsyn has code for.
Compiled compile(const KernelSource& source, int architecture);

}  // namespace gsyn::cuda
