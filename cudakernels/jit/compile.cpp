#include "cudakernels/jit/compile.hpp"

#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "compute/ops/code_cache.hpp"
#include "cudakernels/shared_library.hpp"

namespace gsyn::cuda {
namespace {

// Without fused multiply-adds, neurons round exactly as on the CPU.
constexpr std::array common_options{"--std=c++20", "--fmad=false", "--device-as-default-execution-space",
                                    "--ptxas-options=-v"};

struct Nvrtc : SharedLibrary {
  Nvrtc() : SharedLibrary(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000), advice_to_install("NVRTC")) {}

  void check(nvrtcResult result, const std::string& log = "") const {
    if (result != NVRTC_SUCCESS)
      throw std::runtime_error(fmt::format("NVRTC: {}\n{}", nvrtcGetErrorString(result), log));
  }

  GSYN_LOADED(nvrtcAddNameExpression);
  GSYN_LOADED(nvrtcCompileProgram);
  GSYN_LOADED(nvrtcCreateProgram);
  GSYN_LOADED(nvrtcDestroyProgram);
  GSYN_LOADED(nvrtcGetCUBIN);
  GSYN_LOADED(nvrtcGetCUBINSize);
  GSYN_LOADED(nvrtcGetErrorString);
  GSYN_LOADED(nvrtcGetLoweredName);
  GSYN_LOADED(nvrtcGetNumSupportedArchs);
  GSYN_LOADED(nvrtcGetPTX);
  GSYN_LOADED(nvrtcGetPTXSize);
  GSYN_LOADED(nvrtcGetProgramLog);
  GSYN_LOADED(nvrtcGetProgramLogSize);
  GSYN_LOADED(nvrtcGetSupportedArchs);
};

const Nvrtc& nvrtc_library() {
  static const Nvrtc loaded;
  return loaded;
}

bool knows(const Nvrtc& nvrtc, int architecture) {
  int count = 0;
  nvrtc.check(nvrtc.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  nvrtc.check(nvrtc.nvrtcGetSupportedArchs(known.data()));
  return std::ranges::count(known, architecture) > 0;
}

// The symbol and the log each end with a zero byte, and the image follows.
std::string run_nvrtc(const KernelSource& source, int architecture) {
  const Nvrtc& nvrtc = nvrtc_library();
  nvrtcProgram program = nullptr;
  const std::string text = std::string(source.headers) + source.text;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, text.c_str(), "gsyn.cu", 0, nullptr, nullptr));
  const auto destroy = [&nvrtc](nvrtcProgram* own) { static_cast<void>(nvrtc.nvrtcDestroyProgram(own)); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);
  const auto fetch = [&](const auto& size_of, const auto& contents) {
    std::size_t size = 0;
    nvrtc.check(size_of(program, &size));
    std::string bytes(size, '\0');
    nvrtc.check(contents(program, bytes.data()));
    return bytes;
  };

  const bool is_known = knows(nvrtc, architecture);
  const std::string target =
      is_known ? fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "")
               : fmt::format("--gpu-architecture=compute_{}", std::clamp(architecture, 80, 90));
  std::vector<const char*> options(common_options.begin(), common_options.end());
  options.push_back(target.c_str());
  nvrtc.check(nvrtc.nvrtcAddNameExpression(program, source.entry.c_str()));
  const nvrtcResult result = nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  const std::string log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  nvrtc.check(result, log);
  const char* symbol = nullptr;
  nvrtc.check(nvrtc.nvrtcGetLoweredName(program, source.entry.c_str(), &symbol));
  return std::string(symbol) + '\0' + log.substr(0, log.find('\0')) + '\0' +
         (is_known ? fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                   : fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX));
}

}  // namespace

std::string KernelSource::key(int architecture) const {
  return fmt::format("CUDA {} for {}, {}, headers {:x}\n{}\n{}", CUDART_VERSION, architecture,
                     fmt::join(common_options, " "), std::hash<std::string_view>()(headers), entry, text);
}

void load_compiler() { nvrtc_library(); }

Compiled compile(const KernelSource& source, int architecture) {
  const std::string all = cached_code(source.key(architecture), [&] { return run_nvrtc(source, architecture); });
  const std::size_t log = all.find('\0') + 1;
  const std::size_t image = all.find('\0', log) + 1;
  return {all.substr(0, log - 1), all.substr(log, image - 1 - log), all.substr(image)};
}

}  // namespace gsyn::cuda
