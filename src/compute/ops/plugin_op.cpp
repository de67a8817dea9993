#include "compute/ops/plugin_op.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

std::string PluginOp::lacks_gpu_kernels() const { return "the plugin type " + quote(type) + " has no CUDA kernels"; }

void add_plugin_kernels(KernelTable& table, Device device, void* stream) {
  table.add<PluginOp>(std::string(PluginOp::name),
                      [&table, device, stream](const PluginOp& op, const Signature& signature) {
                        if (device == Device::cuda && !op.runs_on_gpu)
                          throw InputError(op.lacks_gpu_kernels() + ", so it needs the CPU");
                        return op.plan({table, device, stream}, signature);
                      });
}

}  // namespace gsyn
