#include "ops/foreign.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

std::string Foreign::lacks_gpu_kernels() const { return "the plugin type " + quote(type) + " has no CUDA kernels"; }

void add_foreign_kernels(KernelTable& table, Device device, void* stream) {
  table.add<Foreign>(std::string(Foreign::name),
                     [&table, device, stream](const Foreign& op, const Signature& signature) {
                       if (device == Device::cuda && !op.runs_on_gpu)
                         throw InputError(op.lacks_gpu_kernels() + ", so it needs the CPU");
                       return op.plan({table, device, stream}, signature);
                     });
}

}  // namespace gsyn
