"""A fingerprint is equal across processes, and differs whenever a new submission would run something else."""

import os
import subprocess
import sys

import pytest

FILES = {
    "Snakefile": """
import helper
configfile: "config.yaml"
shell.prefix("umask 022; ")
os.environ["SET_HERE"] = "a"
SAMPLES = set(open("samples.txt").read().split())
GREETING = "hello"
def scale(number):
    return number * FACTOR
FACTOR = 2
rule all:
    input: "shell.out", "block.out", "script.out"
rule by_shell:
    output: "shell.out"
    params: {"a", "b", "c", "d"}, {"key": Path("x")}
    shell: "python tool.py $MODE {config[used]} > {output}"
rule by_block:
    output: "block.out"
    threads: 1
    run:
        shell("echo {GREETING} > {output}")
        print(scale(len(SAMPLES)), helper.VALUE, rules.all, logger)
rule by_script:
    output: "script.out"
    script: "script.py"
""",
    "config.yaml": "used: 1\nother: 1\n",
    "samples.txt": "s1 s2 s3 s4",
    "helper.py": "VALUE = 1",
    "library.py": "LIMIT = 1",
    "tool.py": "print('tool')",
    "script.py": "import library",
}
PRINT_FINGERPRINTS = """
import sys
from snakemake_executor_plugin_gpuslurm.snakemake_adapter.dry_run import inspect_dry_run
from snakemake_executor_plugin_gpuslurm.snakemake_adapter import fingerprint, jobs
def compute(workflow, _):
    fingerprinter = fingerprint.Fingerprinter(workflow)
    return [f"{job.name}={fingerprinter.compute(job, [])}" for job in jobs.list_remote_jobs(workflow.dag)]
print(*inspect_dry_run(sys.argv[1:], compute))
"""
ALL = {"by_shell", "by_block", "by_script"}


def compute_fingerprints(directory, *arguments, **env):
    argv = [sys.executable, "-c", PRINT_FINGERPRINTS, *arguments]
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "MODE": "fast"} | env
    return set(subprocess.check_output(argv, cwd=directory, env=env, text=True).split())


@pytest.mark.parametrize(
    ("edit", "arguments", "env", "changed_rules"),
    [
        (("Snakefile", "rule all:", "# A comment\nUNUSED = 1\nrule all:"), [], {"SSH_TTY": "2"}, set()),
        (("Snakefile", "FACTOR = 2", "FACTOR = 3"), [], {"MODE": "slow"}, {"by_block", "by_shell"}),
        (("Snakefile", "number * FACTOR", "number + FACTOR"), [], {}, {"by_block"}),
        (("Snakefile", "hello", "bye"), ["--set-threads=by_script=2"], {}, {"by_block", "by_script"}),
        (("Snakefile", "umask 022", "umask 077"), [], {}, ALL),
        (("Snakefile", '"] = "a"', '"] = "b"'), [], {}, ALL),
        (("config.yaml", "other: 1", "other: 2"), [], {}, {"by_block", "by_script"}),
        (("samples.txt", "s4", "s5"), [], {}, {"by_block"}),
        (("helper.py", "1", "22"), [], {}, {"by_block"}),
        (("library.py", "1", "22"), [], {}, {"by_script"}),
        (("tool.py", "tool", "fixed"), [], {}, {"by_shell"}),
        (("samples.txt", "", ""), ["--precommand=true"], {}, ALL),
    ],
)
def test_a_change_alters_only_the_fingerprints_of_jobs_that_could_see_it(
    tmp_path, edit, arguments, env, changed_rules
):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    before = compute_fingerprints(tmp_path)
    name, old, new = edit
    (tmp_path / name).write_text(FILES[name].replace(old, new))
    after = compute_fingerprints(tmp_path, *arguments, **env)
    assert len(after) == 3
    assert {entry.partition("=")[0] for entry in after - before} == changed_rules
