// Linked in place of onednn.cpp where oneDNN is not installed.

#include "compute/cpu/cpu_backend.hpp"
#include "compute/cpu/kernels.hpp"

namespace gsyn {

bool built_with_onednn() { return false; }

void cpu::add_onednn_kernels(KernelTable& /*table*/) {}

}  // namespace gsyn
