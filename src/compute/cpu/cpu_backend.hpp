#pragma once

#include <memory>

#include "compute/ops/backend.hpp"

namespace gsyn {

/// A backend whose kernels run at once, on the calling thread's OpenMP team.
std::unique_ptr<Backend> make_cpu_backend();

/// Beyond some such number, OpenMP crashes as it starts its threads.
inline constexpr int most_cpu_threads = 1024;

int cpu_threads();

/// Sets the size of the calling thread's OpenMP team. Call it before planning.
void set_cpu_threads(int threads);

/// Whether this build has the `onednn` route.
bool built_with_onednn();

namespace equations {
struct Step;
}
/// For people: where the CPU's code for this step comes from.
std::string cpu_code_of(const equations::Step& step);

}  // namespace gsyn
