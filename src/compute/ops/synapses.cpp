#include "compute/ops/synapses.hpp"

namespace gsyn {
namespace {

Conv geometry_of(const AnyOp& op) {
  if (op.is<Conv>()) return op.as<Conv>();
  if (op.is<ConvTranspose>()) return op.as<ConvTranspose>().forward;
  if (op.is<Local>()) return op.as<Local>().geometry;
  if (op.is<LocalTranspose>()) return op.as<LocalTranspose>().geometry;
  return {};
}

bool is_dense(const AnyOp& op) { return op.is<Dense>() || op.is<DenseTranspose>(); }
bool is_local(const AnyOp& op) { return op.is<Local>() || op.is<LocalTranspose>(); }

}  // namespace

bool SynapseWalk::knows(const AnyOp& op) {
  return op.is<Conv>() || op.is<ConvTranspose>() || is_dense(op) || is_local(op);
}

SynapseWalk::SynapseWalk(const AnyOp& op, const Dims& in, const Dims& out)
    : in_(in),
      out_(out),
      conv_(geometry_of(op)),
      dense_(is_dense(op)),
      local_(is_local(op)),
      transposed_(op.is<ConvTranspose>() || op.is<DenseTranspose>() || op.is<LocalTranspose>()) {}

}  // namespace gsyn
