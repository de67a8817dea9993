#include "cudakernels/tiles/fused.cuh"

namespace gsyn::cuda {

template std::optional<Kernel> plan_fused(const Card&, Method, const LifNeuron&, const FusedUpdate&, const Signature&);

}  // namespace gsyn::cuda
