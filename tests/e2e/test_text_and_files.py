"""Special characters, secrets, inherited variables and file system faults."""

import json
import stat
import subprocess
from pathlib import Path

import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

SPECIAL_NAMES = [
    "a b", "it's $HOME", 'say "hi"', "$(touch injected)", "`touch injected`", "%j %A", "x/y/z",
    "a,b=c", "'quoted'", "back\\slash", "-dash", "данные 数据",
    "/".join("-".join(map(str, range(n, n + 50))) for n in range(100, 600, 100)),
]  # fmt: skip


@pytest.mark.parametrize("directory", ["it's 100%j $(x)", "back\\slash %j"])
def test_special_characters_in_wildcards_config_and_directories(cluster, make_workflow, directory):
    workflow = make_workflow(
        cluster("platform-r"),
        f"""
        rule all:
            input: [f"out/{{name}}.txt" for name in {json.dumps(SPECIAL_NAMES)}]
        rule work:
            output: "out/{{name}}.txt"
            params: text=config["text"]
            resources: gpus=1, runtime=5
            shell: "printf '%s\\\\n' {{wildcards.name:q}} {{params.text:q}} > {{output:q}}"
        """,
        directory=directory,
    )
    text = 'it\'s "$(touch injected)" \\n `id`'
    workflow.run("--config", f"text={text}", "--jobname", "{name} {wildcards.name} {jobid}")
    assert [workflow.read_lines(f"out/{name}.txt") for name in SPECIAL_NAMES] == [
        [name, text] for name in SPECIAL_NAMES
    ]
    assert not list(workflow.directory.parent.rglob("injected"))


def test_a_job_with_ten_thousand_inputs(cluster, make_workflow):
    inputs = 'input: expand("in/{i:0>40}", i=range(10000))'
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(shell="ls in | wc -l > {output}", extra=inputs)
    )
    (workflow.directory / "in").mkdir()
    for i in range(10_000):
        (workflow.directory / f"in/{i:0>40}").touch()
    workflow.run("--drop-metadata")
    assert workflow.read_text("out") == "10000"


def test_secrets_reach_the_job_but_no_file_log_or_command(cluster, make_workflow):
    secret = "s3cr3t-'$x"
    snakefile = '\n        envvars: "TOKEN"' + make_single_rule_snakefile(
        shell="WAIT; printenv TOKEN | rev > {output}"
    )
    workflow = make_workflow(cluster("platform-r"), snakefile).start("--verbose", env={"TOKEN": secret})
    workflow.wait_until_started()
    [spool] = workflow.list_spools()
    assert stat.S_IMODE(spool.stat().st_mode) == 0o700
    contents = [file.read_bytes() for file in workflow.directory.parent.rglob("*") if file.is_file()]
    contents.append(workflow.cluster.check_output("ps", "-eww", "-o", "args").encode())
    assert not any(b"s3cr3t" in content for content in contents)
    workflow.release_jobs()
    workflow.wait()
    assert workflow.read_text("out") == secret[::-1]


def test_the_shells_slurm_defaults_reach_the_job_but_affect_no_client_call(
    start_small_cluster, make_workflow
):
    cluster = start_small_cluster(
        accounting=True, sacctmgr=["add account other", "add user $USER account=other"]
    )
    defaults = {
        "SBATCH_PARTITION": "absent", "SBATCH_GRES": "gpu:2", "SBATCH_EXPORT": "NONE", "SBATCH_WAIT": "1",
        "SQUEUE_PARTITION": "absent", "SQUEUE_STATES": "PD", "SBATCH_ACCOUNT": "other",
    }  # fmt: skip
    inherited_variables = {
        "CUDA_VISIBLE_DEVICES": "7",
        "SLURM_NTASKS": "9",
        "XDG_RUNTIME_DIR": "/run/user/absent",
    }
    workflow = make_workflow(
        cluster,
        '\n        envvars: "SBATCH_PARTITION"' + make_single_rule_snakefile("runtime=5", "WAIT; RECORD"),
    )
    workflow.start(env=defaults | inherited_variables).wait_until_started()
    workflow.wait_until(lambda: len(workflow.list_calls("squeue")) > 1)
    workflow.release_jobs()
    workflow.wait()
    variables = workflow.read_variables("out")
    assert not inherited_variables.items() & variables.items()
    assert defaults.items() <= variables.items()
    assert (variables["Account"], variables["SLURM_CONF"]) == ("other", cluster.env["SLURM_CONF"])


def test_snakemake_inside_a_slurm_job(cluster, make_workflow, tmp_path):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile("runtime=5", "srun true; RECORD")
    )
    outer_flags = ["--partition=gpu", "--gres=gpu:1", "--cpus-per-task=3", "--mem-per-cpu=100", "--array=4"]
    inner_command = "--wrap=snakemake --executor gpuslurm -j 1"
    workflow.cluster.check_output(
        "sbatch", "--wait", *outer_flags, inner_command, cwd=workflow.directory, env={"TMPDIR": str(tmp_path)}
    )
    variables = workflow.read_variables("out")
    assert Path(variables["TMPDIR"]).parent == tmp_path
    assert (variables["Partition"], variables["SLURM_CPUS_PER_TASK"]) == ("cpu", "1")
    assert not {"CUDA_VISIBLE_DEVICES", "SLURM_ARRAY_TASK_ID", "SLURM_JOB_GPUS"} & variables.keys()


def test_an_output_that_becomes_visible_late_is_no_failure(cluster, make_workflow):
    """As on NFS: the node has seen the file, and the controller does not yet."""
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile()).start("--latency-wait", 1)
    workflow.wait_until_started()
    with workflow.suspend_controller():
        workflow.release_jobs()
        workflow.wait_until(lambda: not workflow.query_jobs())
        (workflow.directory / "out").rename(workflow.directory / "hidden")
    with pytest.raises(subprocess.TimeoutExpired):
        workflow.process.wait(4)
    (workflow.directory / "hidden").rename(workflow.directory / "out")
    workflow.wait()


def test_a_truncated_result_loses_only_its_details(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_fan_out_snakefile(2, shell="WAIT; touch {output}; exit {wildcards.i}")
    )
    workflow.start("--keep-going").wait_until_started(2)
    with workflow.suspend_controller():
        workflow.release_jobs()
        workflow.wait_until(lambda: not workflow.query_jobs())
        for result in workflow.list_spools()[0].glob("status/*@*"):
            result.write_bytes(result.read_bytes()[:-20])
    output = workflow.wait(1)
    assert "it ended with an error" in output
    assert "usage record was cut short" in output
    assert [file.name for file in workflow.directory.glob("out/*")] == ["0"]


def test_a_full_disk_is_a_clear_error(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_fan_out_snakefile(2)).start("-j", 1)
    workflow.wait_until_started()
    (workflow.list_spools()[0] / "1.tmp").symlink_to("/dev/full")
    workflow.release_jobs()
    assert "No space left on device. Free some space or quota" in workflow.wait(1)
    assert len(list(workflow.directory.glob("out/*"))) == 1


def test_a_temporary_file_system_failure_fails_no_job(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile()).start()
    workflow.wait_until_started()
    status_directory = workflow.list_spools()[0] / "status"
    with workflow.suspend_controller():
        moved_directory = status_directory.rename(status_directory.with_name("moved"))
        status_directory.touch()
    workflow.wait_for_message("We keep trying")
    with workflow.suspend_controller():
        status_directory.unlink()
        moved_directory.rename(status_directory)
    workflow.release_jobs()
    assert "Error" not in workflow.wait()


def test_a_spool_that_is_deleted_is_a_clear_error_and_no_hang(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile()).start()
    workflow.wait_until_started()
    workflow.cluster.check_output("rm", "-r", *workflow.list_spools())
    assert "Keep that directory in place" in workflow.wait(1)
    assert not workflow.query_jobs()
