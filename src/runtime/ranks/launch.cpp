#include "runtime/ranks/launch.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace gsyn {
namespace {

using Protocol = Launch::Protocol;

struct Launcher {
  const char* name;
  Protocol protocol;
  const char* size_variable;  // empty where it sets none
  const char* rank_variable;
};

// Within a Slurm job these start their own daemons with srun, so Slurm's variables say nothing of their tasks.
constexpr std::array<Launcher, 6> mpi_launchers{{
    {"Open MPI's mpirun", Protocol::open_mpi, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"a PMI launcher, such as MPICH's mpiexec or srun --mpi=pmi2,", Protocol::pmi, "PMI_SIZE", "PMI_RANK"},
    {"Hydra's mpiexec", Protocol::pmi, "", "PMI_ID"},
    {"MVAPICH's mpirun_rsh", Protocol::pmi, "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
    {"Cray's mpiexec", Protocol::pmi, "", "PALS_RANKID"},
    {"aprun", Protocol::pmi, "", "ALPS_APP_PE"},
}};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// It is 0 where the variable holds no number.
Index number_in(const char* name) {
  const std::string_view text = variable(name);
  int number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc() ? std::max(number, 0) : 0;
}

Launch launch_of(const Launcher& launcher) {
  const Index rank = number_in(launcher.rank_variable);
  const Index size = number_in(launcher.size_variable);
  // Hydra can hide the size from its tasks, and then still tells how many share a machine.
  const Index least = std::max(rank + 1, number_in("MPI_LOCALNRANKS"));
  return {launcher.name, launcher.protocol, rank, size > 0 ? std::max(size, rank + 1) : least, size > 0};
}

}  // namespace

Launch find_launch() {
  const bool has_pmix = !variable("PMIX_RANK").empty();
  for (Launcher launcher : mpi_launchers) {
    if (variable(launcher.size_variable).empty() && variable(launcher.rank_variable).empty()) continue;
    if (has_pmix && launcher.protocol == Protocol::pmi) launcher.protocol = Protocol::pmix;
    return launch_of(launcher);
  }
  // Not SLURM_NTASKS, which a batch script's own shell has too.
  const Launch step =
      launch_of({"srun", has_pmix ? Protocol::pmix : Protocol::none, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"});
  if (has_pmix) {
    const std::string_view job = variable("PMIX_NAMESPACE");
    const bool is_slurms = step.is_counted && (job.empty() || job.starts_with("slurm"));
    return is_slurms ? step : launch_of({"a PMIx launcher", Protocol::pmix, "", "PMIX_RANK"});
  }
  // With --pty, only the first task has a terminal, and the shells of the others end at once.
  const bool is_interactive = step.rank == 0 && !variable("SLURM_PTY_PORT").empty();
  return step.tasks > 1 && !is_interactive ? step : Launch{};
}

}  // namespace gsyn
