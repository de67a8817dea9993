#pragma once

#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/update_gradient.hpp"

namespace gsyn::cuda {

/// How the threads share out the work.
struct Sharing {
  static constexpr int usual_threads = 128;

  int threads = usual_threads;
  int block_units = usual_threads;
  int resident_blocks = 1;
  Index blocks = 0;
  std::optional<ImplicitGemm> product{};
  bool reads_bits = false;
};

/// The source of the Form that update_gradient.cuh takes.
std::string form_of(const UpdateGradient& op, const Signature& signature, const Sharing& plan, const Binding& io);

}  // namespace gsyn::cuda
