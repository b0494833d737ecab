import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from clusters import Commands, build_command_environment, wait_until

pytestmark = pytest.mark.slurm

# A job that ignores Slurm's signals and leaves a detached process, under a command with a cleanup trap.
SIGNAL_SCRIPT = """
trap 'squeue -ho%T > job_state; exit 7' INT TERM HUP
setsid srun bash -c 'trap "" TERM; setsid sleep 300 & touch running; sleep 300' &>/dev/null &
while sleep 0.1; do :; done
"""


@pytest.fixture
def shell():
    commands = Commands()
    commands.env = build_command_environment(os.environ)
    return commands


@pytest.fixture
def start_sandbox(shell, tmp_path):
    def reset_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    def start_sandbox(site, *command):
        argv = ["gpuslurm", "sandbox", "--site", site, "--", *command]
        options = {"start_new_session": True, "preexec_fn": reset_signals, "stderr": subprocess.PIPE}
        processes.append(psutil.Popen(argv, env=shell.env, cwd=tmp_path, text=True, **options))
        return processes[-1]

    processes = []
    yield start_sandbox
    for process in processes:
        if process.poll() is None:
            process.kill()
        process.wait()
        process.stderr.close()


def wait_for_process(sandbox, name):
    def find_process():
        try:
            return next((p for p in sandbox.children(recursive=True) if p.name() == name), None)
        except psutil.NoSuchProcess:
            return None

    return wait_until(find_process)


def filter_running(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_command_gets_site_variable_and_its_exit_status_is_returned(shell, tmp_path):
    (tmp_path / "my lab.yaml").write_text("cards: {t4: {per_node: 2}}\n")
    script = 'echo "$SNAKEMAKE_GPUSLURM_SITE"; srun --gres=gpu:t4:2 printenv CUDA_VISIBLE_DEVICES; exit 5'
    result = shell.run("gpuslurm", "sandbox", "--site", "my lab.yaml", "--", "sh", "-c", script, cwd=tmp_path)
    assert (result.returncode, result.stdout.splitlines()) == (5, [str(tmp_path / "my lab.yaml"), "0,1"])


def test_missing_program(shell):
    result = shell.run("gpuslurm", "sandbox", "--site", "euler", "--", "echo hello")
    assert (result.returncode, result.stderr.split(".")[0]) == (1, "There is no program 'echo hello' to run")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_cleanup_after_signal(start_sandbox, tmp_path, name):
    sandbox = start_sandbox("monarch", "bash", "-c", SIGNAL_SCRIPT)
    wait_until((tmp_path / "running").exists)
    root = Path(wait_for_process(sandbox, "munged").cwd())
    cluster = wait_for_process(sandbox, "munged").parent().children(recursive=True)
    assert {"slurmstepd", "sleep"} <= {process.name() for process in cluster}
    srun = wait_for_process(sandbox, "srun")

    (os.killpg if name == "SIGINT" else os.kill)(sandbox.pid, signal.Signals[name])
    status = sandbox.wait(60)
    if name == "SIGKILL":
        srun.kill()  # After SIGKILL, nothing terminates the processes that the command detached.
        wait_until(lambda: not (root.exists() or filter_running([srun])))
    else:
        assert (status, (tmp_path / "job_state").read_text()) == (7, "RUNNING\n")
    assert not root.exists()
    assert not filter_running([*cluster, srun])


def test_cleanup_after_sigint_during_startup(start_sandbox, tmp_path):
    sandbox = start_sandbox("hazel", "touch", "ran")
    munged = wait_for_process(sandbox, "munged")
    root, supervisor = Path(munged.cwd()), munged.parent()
    os.killpg(sandbox.pid, signal.SIGINT)
    assert "Traceback" not in sandbox.communicate()[1]
    assert sandbox.returncode == 130
    assert not (root.exists() or filter_running([supervisor, munged]) or (tmp_path / "ran").exists())
