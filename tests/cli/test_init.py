import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.sites.load import SCHEMA_PATH

INIT = ("init", "--site", "hazel")
SLURM_PLUGIN_PROFILE = """
executor: slurm
jobs: 7
jobscript: job.sh
default-resources: {slurm_account: 0012345, slurm_partition: batch}
slurm-array-jobs: all
slurm-array-limit: 100
slurm-disable-memory-fudge: true
slurm-logdir: logs/slurm
slurm-keep-successful-logs: false
slurm-delete-logfiles-older-than: 30
slurm-init-seconds-before-status-checks: 10
slurm-requeue: true
slurm-no-requeue: false
slurm-exclude-failed-nodes: n1,n2
slurm-no-account: true
slurm-partition-config: partitions.yaml
slurm-efficiency-report: true
slurm-efficiency-report-path: reports
slurm-efficiency-threshold: 0.5
slurm-jobname-prefix: lab
slurm-status-command: squeue
slurm-status-attempts: 3
slurm-qos: long
slurm-reservation: course
slurm-pass-command-as-script: true
"""
SNAKEFILE = """
rule gpu:
    output: "out"
    resources: gpus=1, runtime=5
    shell: "echo $SLURM_JOB_PARTITION $SLURM_JOB_NAME $SANDBOX_MODULE_CUDA > {output}"
"""


@pytest.fixture
def profile_path(tmp_path):
    return tmp_path / "config/snakemake/mylab"


def write_profile(directory, text, name="config.yaml"):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(text)
    return directory


def read_settings(path):
    return yaml.load(path.read_text(), yaml.BaseLoader)


def test_written_profile_runs_a_workflow(gpuslurm, cluster, profile_path, tmp_path):
    hazel = cluster("hazel")
    old = write_profile(tmp_path / "old", "executor: slurm\nslurm-jobname-prefix: smith\nslurm-requeue: true")
    assert gpuslurm("init", "--from", old, cluster=hazel).status == 0
    with (profile_path / "mylab-site.yaml").open("a") as file:
        file.write("modules: {gpu: [cuda/12.2]}\n")
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    env = {name: value for name, value in hazel.env.items() if name != "SNAKEMAKE_GPUSLURM_SITE"}
    env["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    result = hazel.run("snakemake", "--profile", "mylab", cwd=tmp_path, base=env)
    assert result.returncode == 0, result.stderr
    partition, name, cuda = (tmp_path / "out").read_text().split()
    assert (partition, name.startswith("smith"), cuda) == ("gpu", True, "12.2")


def test_an_unknown_cluster_is_extended_as_discovered(gpuslurm, cluster, profile_path):
    options = {"cluster": cluster("hazel"), "SNAKEMAKE_GPUSLURM_SITE": ""}
    assert gpuslurm("init", **options).status == 0
    assert read_settings(profile_path / "mylab-site.yaml")["extends"] == "discovered"
    assert gpuslurm("check", profile_path / "mylab-site.yaml", **options).status == 0


def test_the_file_is_valid_with_and_without_its_examples(gpuslurm, no_clients, profile_path):
    gpuslurm(*INIT)
    original = (path := profile_path / "mylab-site.yaml").read_text()
    for text in original, re.sub(r"^# (?=[a-z]+:( \[| my-lab|\n)|  )", "", original, flags=re.MULTILINE):
        jsonschema.validate(yaml.safe_load(text), json.loads(SCHEMA_PATH.read_text()))
        path.write_text(text)
        site = load_site(str(path))
    assert (site.name, site.account, site.routes["lab"].partition) == ("mylab", "my-lab", "my-lab-gpu")


@pytest.mark.parametrize("name", ["config.yaml", "config.v8+.yaml", "profile.yaml", "mylab-site.yaml"])
def test_nothing_is_overwritten_without_force(gpuslurm, profile_path, name):
    write_profile(profile_path, "mine: 1", name)
    result = gpuslurm(*INIT)
    assert (result.status, f"{name} exists" in result.stderr) == (1, True)
    assert {path.name: path.read_text() for path in profile_path.iterdir()} == {name: "mine: 1"}
    assert gpuslurm(*INIT, "--force").status == 0
    assert "mine" not in (profile_path / name).read_text()


def test_every_setting_is_migrated_or_reported(gpuslurm, profile_path, tmp_path):
    (write_profile(tmp_path / "old", SLURM_PLUGIN_PROFILE) / "job.sh").touch()
    result = gpuslurm(*INIT, "--from", "old")
    assert read_settings(profile_path / "config.yaml") == {
        "executor": "gpuslurm",
        "jobs": "7",
        "jobscript": str(tmp_path / "old/job.sh"),
        "default-resources": {"slurm_account": "0012345", "slurm_partition": "batch"},
        "gpuslurm-site": str(profile_path / "mylab-site.yaml"),
        "gpuslurm-logdir": "logs/slurm",
        "gpuslurm-delete-logfiles-older-than": "30",
        "gpuslurm-requeue": "true",
        "gpuslurm-no-requeue": "false",
        "gpuslurm-exclude": "n1,n2",
        "gpuslurm-jobname-prefix": "lab",
        "gpuslurm-qos": "long",
        "gpuslurm-reservation": "course",
    }
    page = (Path(__file__).parents[2] / "docs/switching.md").read_text()
    table = dict(re.findall(r"^\| `(\w[\w-]+)` \| (.*) \|$", page, re.MULTILINE))
    unneeded = {
        name
        for name, replacement in table.items()
        if not replacement.startswith(("`--gpuslurm", "The default"))
    }
    assert set(re.findall(r"^slurm-(.*?):", SLURM_PLUGIN_PROFILE, re.MULTILINE)) == table.keys()
    assert set(re.findall(r"Left out slurm-(.*?),", result.stdout)) == unneeded
    assert "GPU jobs to its slurm_partition" in result.stdout


def test_a_profile_is_converted_in_place_from_the_file_that_snakemake_reads(gpuslurm, profile_path):
    write_profile(profile_path, "jobs: 1")
    text = "\ufeffslurm-keep-successful-logs: True\r\nslurm-delete-logfiles-older-than: 3\r\n"
    write_profile(profile_path, text, "config.v8+.yaml")
    assert gpuslurm(*INIT, "--from", "mylab", "--force").status == 0
    settings = read_settings(profile_path / "config.v8+.yaml")
    assert (settings["gpuslurm-delete-logfiles-older-than"], settings["jobs"]) == ("0", "50")


@pytest.mark.parametrize(
    ("argv", "substring"),
    [
        (["--from", "nope"], "no Snakemake profile nope"),
        (["--from", "list"], "not a Snakemake profile"),
        (["--from", "broken"], "broken/config.yaml"),
        (["--site", "hazl"], "Did you mean hazel?"),
        ([""], "Give the profile a name"),
        (["list/config.yaml/below"], "Could not make the profile"),
    ],
)
def test_invalid_input_writes_nothing(gpuslurm, tmp_path, argv, substring):
    write_profile(tmp_path / "list", "- a")
    write_profile(tmp_path / "broken", "a: [")
    result = gpuslurm(*INIT, *argv)
    assert (result.status, substring in result.stderr, (tmp_path / "config").exists()) == (1, True, False), (
        result
    )


def test_site_file_cannot_extend_itself(gpuslurm, profile_path):
    gpuslurm(*INIT)
    assert "extend itself" in gpuslurm("init", "--force", "--site", profile_path / "mylab-site.yaml").stderr
