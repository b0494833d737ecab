"""Groups, checkpoints, storage, settings and the official plugin's resource syntax."""

import os
import time

import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes


def test_group_members_get_their_own_devices_and_the_largest_gpumem(cluster, make_workflow):
    workflow = make_workflow(
        cluster("hazel"),
        """
        rule merge:
            input: "a", "b", "c"
            output: "merged"
            group: "g"
            resources: runtime=5
            shell: "echo [$CUDA_VISIBLE_DEVICES] $SLURMD_NODENAME > {output}"
        rule part:
            output: "{x,a|b}"
            group: "g"
            resources: gpus=1, gpumem=30, runtime=5, nodes=1
            shell:
                "echo >> starts; until [ $(wc -l < starts) = 3 ]; do sleep 0.1; done; "
                "echo $CUDA_VISIBLE_DEVICES $APPTAINERENV_CUDA_VISIBLE_DEVICES > {output}"
        rule block:
            output: "c"
            group: "g"
            resources: gpus=2, gpumem=20, runtime=5
            run:
                shell("echo >> starts; echo $CUDA_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES > {output}")
        """,
    )
    workflow.run("--cores", 3)
    devices = [workflow.read_text(name).split() for name in "abc"]
    assert all(on_host == in_container for on_host, in_container in devices)
    assert sorted(",".join(on_host for on_host, _ in devices).split(",")) == ["0", "1", "2", "3"]
    assert workflow.read_text("merged").startswith("[] a100")
    [call] = workflow.list_calls("sbatch")
    assert {"--gres=gpu:a100:4", "--nodes=1", "--time=10"} <= set(call.split())


def test_a_member_with_its_own_process_runs_once_with_its_wildcards_and_no_secret_in_argv(
    cluster, make_workflow
):
    workflow = make_workflow(
        cluster("platform-r"),
        """
        envvars: "TOKEN"
        rule last:
            input: "a,b=c.txt"
            output: touch("last")
            group: "g"
        rule block:
            output: "{name}.txt"
            group: "g"
            retries: 1
            run:
                shell("ps -eww -o args >> commands; echo {wildcards.name} $TOKEN >> starts; false")
        """,
    )
    workflow.run(env={"TOKEN": "gr0up-s3cr3t"}, status=1)
    assert workflow.read_lines("starts") == ["a,b=c gr0up-s3cr3t"] * 2
    assert len(workflow.read_usage_records()) == 2
    assert "gr0up-s3cr3t" not in workflow.read_text("commands")


def test_both_ends_of_a_pipe_get_a_device(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"),
        """
        rule read:
            input: "pipe"
            output: "out"
            resources: gres="gpu:1"
            shell: "echo $(cat {input}) $CUDA_VISIBLE_DEVICES > {output}"
        rule write:
            output: pipe("pipe")
            resources: gres="gpu:1"
            shell: "echo $CUDA_VISIBLE_DEVICES > {output}"
        """,
    )
    workflow.run()
    assert sorted(workflow.read_text("out").split()) == ["0", "1"]


def test_a_cap_on_gpus_applies_in_slurm_and_in_the_job(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"),
        make_single_rule_snakefile("gpus=4", "echo {resources.gpus} $CUDA_VISIBLE_DEVICES > out"),
    )
    workflow.run("--resources", "gpus=2")
    assert workflow.read_text("out") == "2 0,1"


def test_checkpoints_temp_files_shadow_and_workdir(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"),
        """
        workdir: "elsewhere"
        def list_parts(wildcards):
            return expand("done/{n}", n=glob_wildcards(checkpoints.split.get().output[0] + "/{n,[0-9]}").n)
        rule merge:
            input: list_parts
            output: "merged", temp("unneeded")
            shell: "cat {input} | sort > merged; touch unneeded"
        checkpoint split:
            output: directory("parts")
            shell: "mkdir parts; touch parts/1 parts/2"
        rule work:
            input: "parts/{n}"
            output: temp("done/{n}")
            shadow: "minimal"
            threads: 4
            resources: gpus=1, runtime=5
            shell: "echo {wildcards.n} {threads} > {output}"
        """,
    )
    (workflow.directory / "lab.yaml").write_text("extends: platform-r")
    workflow.run("--gpuslurm-site", "lab.yaml", "--cores", 4)
    assert workflow.read_lines("elsewhere/merged") == ["1 4", "2 4"]
    assert not list(workflow.directory.glob("elsewhere/done/*"))


@pytest.mark.parametrize("shared_fs_arguments", [[], ["--shared-fs-usage", "sources", "software-deployment"]])
def test_members_with_their_own_process_pass_stored_and_temporary_files(
    cluster, make_workflow, tmp_path, shared_fs_arguments
):
    (store := tmp_path / "store").mkdir()
    (store / "in").write_text("stored")
    workflow = make_workflow(
        cluster("platform-r"),
        """
        rule second:
            input: "between"
            output: "out"
            group: "g"
            run: shell("cp {input} {output}")
        rule first:
            input: "in"
            output: temp("between")
            group: "g"
            run: shell("cp {input} {output}")
        """,
    )
    workflow.run("--default-storage-provider", "fs", "--default-storage-prefix", store, *shared_fs_arguments)
    assert {file.name: file.read_text() for file in store.iterdir()} == {"in": "stored", "out": "stored"}


def test_a_storage_plugin(cluster, make_workflow, tmp_path):
    copy_rule = """
        rule copy:
            input: "out"
            output: "copy"
            shell: "cp {input} {output}"
    """
    workflow = make_workflow(
        cluster("platform-r"), copy_rule + make_single_rule_snakefile(shell="echo stored > {output}")
    )
    workflow.run("--default-storage-provider", "fs", "--default-storage-prefix", tmp_path / "store")
    assert (tmp_path / "store/copy").read_text() == "stored\n"


def test_the_official_plugins_gpu_resources_are_accepted(cluster, make_workflow):
    resources_by_rule = {
        "count": 'gpu=2, gpu_model="", tasks=1',
        "gres": 'gres="gpu:nvidia_l40s:2", gpus=2',
        "extra": """slurm_extra="'--gres=gpu:2 --nice=5'", time=30""",
    }
    snakefile = f"rule all:\n    input: {list(resources_by_rule)}\n"
    for name, resources in resources_by_rule.items():
        snakefile += (
            f'rule by_{name}:\n    output: "{name}"\n    resources: {resources}\n    shell: "RECORD"\n'
        )
    workflow = make_workflow(cluster("platform-r"), snakefile)
    output = workflow.run("--default-resources", "gpus=0")
    for variables in map(workflow.read_variables, resources_by_rule):
        assert (
            variables["CUDA_VISIBLE_DEVICES"].count(","),
            variables["NumTasks"],
            variables["Partition"],
        ) == (
            1,
            "1",
            "gpu",
        )
        assert (variables["SANDBOX_MODULE_CUDA"], variables["APPTAINER_NV"]) == ("12.8.2", "1")
    assert workflow.read_variables("extra")["Nice"] == "5"
    assert output.count("Rename time to runtime") == 1


def test_settings_reach_slurm(start_small_cluster, make_workflow):
    commands = [
        "add account other",
        "add user $USER account=other",
        "add qos fast",
        "modify user $USER set qos+=fast",
    ]
    cluster = start_small_cluster(accounting=True, sacctmgr=commands)
    reservation = ["Reservation=mine", "StartTime=now", "Duration=60", "Nodes=ALL", "Accounts=other"]
    cluster.check_output("scontrol", "create", *reservation)
    workflow = make_workflow(cluster, make_single_rule_snakefile(shell="RECORD"))
    settings = {"account": "other", "qos": "fast", "reservation": "mine", "jobname-prefix": "exp1"}
    workflow.run(*(f"--gpuslurm-{name}={value}" for name, value in settings.items()), "--gpuslurm-no-requeue")
    variables = workflow.read_variables("out")
    actual = [variables[name] for name in ("Account", "QOS", "Reservation", "JobName", "Requeue")]
    assert actual == ["other", "fast", "mine", "exp1_work", "0"]


def test_logs_are_kept_expired_and_deleted_as_configured(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_fan_out_snakefile(2, shell="echo message {wildcards.i}; touch {output}")
    )
    workflow.run("--gpuslurm-logdir", "logs")
    old_log, recent_log = sorted(workflow.directory.glob("logs/work/*"))
    assert ("message 0" in old_log.read_text(), "message 1" in old_log.read_text()) == (True, False)
    (unrelated_log := old_log.with_name("unrelated.log")).touch()
    for file in old_log, unrelated_log:
        os.utime(file, (0, time.time() - 11 * 86400))
    workflow.run("--gpuslurm-logdir", "logs", "--forceall", "--gpuslurm-delete-successful-logs")
    assert set(workflow.directory.glob("logs/work/*")) == {recent_log, unrelated_log}


def test_a_rules_account_grants_access_to_its_partitions(start_small_cluster, make_workflow):
    cluster = start_small_cluster(
        nodes=[Nodes("cpu"), Nodes("owned", gres="gpu:h100:1", partitions=["owned"])],
        partitions={"main": "Default=YES", "owned": "AllowAccounts=other"},
        accounting=True,
        sacctmgr=["add account other", "add user $USER account=other"],
    )
    workflow = make_workflow(cluster, make_single_rule_snakefile(shell="RECORD"))
    workflow.run("--gpuslurm-account=lab", "--default-resources", "slurm_account=other")
    assert (workflow.read_variables("out")["Partition"], workflow.read_variables("out")["Account"]) == (
        "owned",
        "other",
    )
