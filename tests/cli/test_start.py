"""Launchers, as their environments show them, and signals that come before the first step."""

import os
import signal
import subprocess

import pytest
from conftest import GSYN, call, launcher

MODEL = "simulation: {batch: 2, steps: 600}\nlayers: {a: {type: poisson, shape: [2], rate: 0.5}}"
BATCH_SHELL = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
STEP = BATCH_SHELL | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}
# Open MPI fails as it starts with this.
BROKEN_MPI = {"OMPI_MCA_pml": "absent"}


def within(variables):
    return {"env": os.environ | variables}


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        (STEP, "srun started this process as task 0 of 4"),
        (STEP | {"SLURM_PROCID": "3", "SLURM_PTY_PORT": "1"}, "srun started this process as task 3 of 4"),
        (STEP | {"PMI_SIZE": "4", "PMI_RANK": "1"}, "srun --mpi=pmi2"),
        ({"PMI_SIZE": "4", "PMI_RANK": "0"}, "MPICH's mpiexec"),
        ({"PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, "Hydra"),
        ({"ALPS_APP_PE": "2"}, "aprun"),
        ({"MV2_COMM_WORLD_SIZE": "4"}, "mpirun_rsh"),
    ],
)
def test_tasks_that_cannot_work_together_are_refused(project, variables, named):
    message = project.write(MODEL).refusal(**within(variables))
    assert named in message
    assert "mpirun -np" in message
    assert not project.output.exists()
    project.run("--independent", **within(variables | BROKEN_MPI))


def test_an_mpi_that_finds_no_other_rank_is_refused(project):
    variables = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_MCA_ess_singleton_isolated": "1", "ASAN_OPTIONS": "detect_leaks=0"}
    variables |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    assert "task 0 of 2" in project.write(MODEL).refusal(**within(variables))


@pytest.mark.parametrize("verb", ["check", "bench"])
def test_the_other_commands_of_ranks_refuse_too(project, verb):
    result = call(verb, project.write(MODEL).model, **within(STEP))
    assert (result.returncode, "srun started" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "variables",
    [
        BATCH_SHELL,
        STEP | {"SLURM_STEP_NUM_TASKS": "1"},
        STEP | {"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0"},
        STEP | {"SLURM_PTY_PORT": "1"},
        STEP | {"SLURM_PROCID": "2", "OMPI_COMM_WORLD_SIZE": "1", "OMPI_COMM_WORLD_RANK": "0", "PMIX_RANK": "0"},
        {"PMI_SIZE": "1", "PMI_RANK": "0"},
    ],
)
def test_a_single_task_runs_without_mpi(project, variables):
    project.write(MODEL).run(**within(variables | BROKEN_MPI))
    assert project.report()["status"] == "done"


def test_commands_without_ranks_start_no_mpi(project):
    project.write(MODEL).run()
    (project.folder / "m.params").write_text('HyPerCol "c" = { nx = 1; ny = 1; stopTime = 1; }; ANNLayer "A" = {};')
    for arguments in [["--version"], ["list"], ["report", "out"], ["convert", "m.params", "m.yaml"]]:
        result = call(*arguments, cwd=project.folder, **within({"PMIX_RANK": "1"} | BROKEN_MPI))
        assert (result.returncode, bool(result.stdout)) == (0, True), result.stderr


def test_under_mpirun_only_the_first_rank_does_such_a_command():
    once = call("list", "lif").stdout
    assert call("list", "lif", ranks=2).stdout == once
    assert len(call("list", "lif", "--independent", ranks=2).stdout) == 2 * len(once)


def test_ranks_report_a_wrong_option_once(project):
    assert project.write(MODEL).refusal("--threads", 0, ranks=2).count("Run with --help") == 1


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_save_signal_while_the_libraries_start_is_kept(project, ranks):
    """The preloaded library raises it from its initialiser, and then installs a handler that would end the process."""
    source, library = project.folder / "early.c", project.folder / "early.so"
    source.write_text("""
        #include <signal.h>
        #include <unistd.h>
        __attribute__((constructor)) static void start(void) { kill(getpid(), SIGUSR1); signal(SIGUSR1, _exit); }""")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    preload = ["env", f"LD_PRELOAD={library}", "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"]
    command = [*launcher(ranks), *preload, GSYN, *project.write(MODEL).arguments()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, result.stdout.count("saved a checkpoint")) == (0, 1), result.stderr


def test_a_save_signal_that_the_parent_blocked_is_kept(project):
    def block_and_send():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)

    assert "saved a checkpoint" in project.write(MODEL).run(preexec_fn=block_and_send).stdout
