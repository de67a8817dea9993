#include "compute/ops/portable.hpp"

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"

namespace gsyn::cpu {
namespace {

struct Alone {
  static constexpr Index size = 1;
  static constexpr Index member = 0;

  static double sum(double own) { return own; }
  static double max(double own) { return own; }
};

struct Threads {
  template <class Body>
  static void each(const Dims& extent, const Body& body) {
    for_each_element(extent, body);
  }

  template <class Body>
  static void teams(Index count, Index cost, const Body& body) {
    parallel_for(count, cost, [&body](Index unit) { body(unit, Alone{}); });
  }
};

}  // namespace

void add_portable_kernels(KernelTable& table) { add_portable_ops(table, reference_route, Threads{}); }

}  // namespace gsyn::cpu
