"""The private scratch directory is visible only to the command, and the Snakefile keeps the user's TMPDIR."""

from pathlib import Path

import pytest
from workflows import make_single_rule_snakefile

SNAKEFILE = """
    SHARED = os.environ["TMPDIR"]
    rule all:
        input: "shell", "block", "own"
    rule by_shell:
        output: "shell", f"{SHARED}/kept"
        group: config.get("group")
        shell: "echo $TMPDIR {resources.tmpdir} > {output[0]}; touch {output[1]}"
    rule by_block:
        input: "shell"
        output: "block"
        group: config.get("group")
        run:
            import tempfile
            Path(output[0]).write_text(f"{tempfile.gettempdir()} {resources.tmpdir}")
    rule with_own:
        input: "block"
        output: "own"
        params: lambda _: os.environ["TMPDIR"]
        resources: tmpdir=SHARED
        group: config.get("group")
        shell: "echo $TMPDIR {params} > {output}"
"""


@pytest.mark.parametrize("arguments", [[], ["--config", "group=together"]], ids=["single", "group"])
def test_only_the_command_sees_the_private_directory(cluster, make_workflow, tmp_path, arguments):
    (shared := tmp_path / "shared").mkdir()
    workflow = make_workflow(cluster("platform-r"), SNAKEFILE)
    workflow.run(*arguments, env={"TMPDIR": str(shared)})
    for name in "shell", "block":
        [private] = set(workflow.read_text(name).split())
        assert Path(private).parent == shared
    assert workflow.read_text("own").split() == [str(shared)] * 2
    assert [path.name for path in shared.iterdir()] == ["kept"]


def test_a_tmpdir_that_the_precommand_sets_is_kept(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(shell="echo $TMPDIR > {output}")
    )
    workflow.run("--precommand", "mkdir own; export TMPDIR=$PWD/own")
    assert workflow.read_text("out") == str(workflow.directory / "own")


def test_a_background_process_keeps_the_scratch_directory(cluster, make_workflow):
    shell = "(sleep 1; ls -d $TMPDIR > scratch) > /dev/null 2>&1 & touch {output}"
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile(shell=shell))
    workflow.run()
    assert workflow.read_text("scratch").startswith("/")
    assert not Path(workflow.read_text("scratch")).exists()


def test_a_daemon_whose_main_thread_has_exited_is_killed(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"),
        make_single_rule_snakefile(shell="python daemon.py &> /dev/null & sleep 1; touch {output}"),
    )
    (workflow.directory / "daemon.py").write_text(
        "import ctypes, threading, time\n"
        "threading.Thread(target=time.sleep, args=[600]).start()\n"
        "ctypes.CDLL(None).pthread_exit(0)\n"
    )
    assert "1 of 1 steps" in workflow.start().wait(timeout=60)
