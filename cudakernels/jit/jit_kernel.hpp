#pragma once

#include <memory>

#include "compute/ops/kernel.hpp"
#include "cudakernels/card.hpp"
#include "cudakernels/grid.hpp"
#include "cudakernels/jit/compile.hpp"

namespace gsyn::cuda {

/// A kernel that is compiled at run time. Making one needs no GPU; its first launch loads it.
class JitKernel {
 public:
  /// `most_shared_bytes` bounds the dynamic shared memory of its launches. One that `awaits` earlier kernels may start
  /// before they end.
  JitKernel(const Card& card, const KernelSource& source, int most_shared_bytes = 0, bool awaits = false);

  /// Each points to the bytes of one parameter.
  using Arguments = std::vector<const void*>;

  void operator()(const Grid& grid, const Arguments& arguments);

  /// Whether the card can hold all thread blocks of the grid at once, and has no other process to wait for.
  bool can_be_resident(const Grid& grid);
  /// Launches such a grid, whose thread blocks may then wait for each other.
  void launch_resident(const Grid& grid, const Arguments& arguments);

 private:
  struct Module;

  const Module& loaded();
  void launch(const Grid& grid, const Arguments& arguments, bool is_resident);

  Card card_;
  std::string key_;
  int most_shared_bytes_;
  bool awaits_;
  std::shared_ptr<const Compiled> compiled_;
  std::shared_ptr<const Module> module_;
};

/// Makes the kernel launch what `build` returns for the first operands that it is given, since the code depends on
/// which of them are there.
void launch_when_built(Kernel& kernel, std::function<Kernel::Launch(const Binding&)> build);

}  // namespace gsyn::cuda
