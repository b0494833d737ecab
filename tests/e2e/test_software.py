"""Modules, containers and conda on the node."""

import pytest
from workflows import make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes

MODULES = {
    "cuda/12.8": "setenv CUDA site",
    "cuda/11.8": "setenv CUDA own",
    "tool/1": "setenv TOOL loaded",
    "stack/1": "prepend-path PYTHONPATH {broken_packages}\nprepend-path LD_LIBRARY_PATH /site/lib",
}
PRINT_VARIABLES = 'shell: "echo ${{CUDA:-none}} ${{TOOL:-none}} > {output}"'


@pytest.fixture(params=["lmod", "environment-modules"])
def make_module_workflow(request, start_small_cluster, make_workflow, environment_modules, tmp_path):
    """Return a workflow factory for a site whose GPU modules set a PYTHONPATH that breaks Snakemake."""
    (broken_packages := tmp_path / "broken").mkdir()
    for package in "yaml", "snakemake", "json":
        (broken_packages / f"{package}.py").write_text("raise SystemExit('imported from PYTHONPATH')")
    files = {name: text.format(broken_packages=broken_packages) for name, text in MODULES.items()}
    cluster = start_small_cluster(module_files={name: f"#%Module\n{text}\n" for name, text in files.items()})
    (site := tmp_path / "site.yaml").write_text("extends: discovered\nmodules: {gpu: [stack/1, cuda/12.8]}")

    def create_workflow(snakefile):
        workflow = make_workflow(cluster, snakefile)
        if request.param == "environment-modules":
            workflow.env = environment_modules(workflow.env, files)
        workflow.env["SNAKEMAKE_GPUSLURM_SITE"] = str(site)
        return workflow

    return create_workflow


def test_site_modules_combine_with_envmodules(make_module_workflow):
    rules = {
        "plain": ("resources: gpus=1", "site none"),
        "cpu": ("resources: gpus=0", "none none"),
        "off": ("resources: gpus=1, site_modules=False", "none none"),
        "combined": ('resources: gpus=1\n    envmodules: "tool/1"', "site loaded"),
        "own_cuda": ('resources: gpus=1\n    envmodules: "cuda/11.8"', "own none"),
    }
    snakefile = f"rule all:\n    input: {[*rules, 'block', 'script']}\n"
    snakefile += "".join(
        f"rule {name}:\n    output: '{name}'\n    {directives}\n    {PRINT_VARIABLES}\n"
        for name, (directives, _) in rules.items()
    )
    snakefile += """
rule block:
    output: "block"
    resources: gpus=1
    run:
        at_start = open("/proc/self/environ").read()
        open(output[0], "w").write(f"{os.environ['CUDA']} {'/site/lib' in at_start}")
rule by_script:
    output: "script"
    resources: gpus=1
    script: "show.py"
"""
    workflow = make_module_workflow(snakefile)
    (workflow.directory / "show.py").write_text(
        "import os\nopen(snakemake.output[0], 'w').write(os.environ['CUDA'])"
    )
    workflow.run("--sdm", "env-modules")
    assert {name: workflow.read_text(name) for name in rules} == {
        name: expected for name, (_, expected) in rules.items()
    }
    assert (workflow.read_text("block"), workflow.read_text("script")) == ("site True", "site")


def test_a_shadowed_member_of_a_group_gets_the_same_modules(make_module_workflow):
    workflow = make_module_workflow(
        """
        rule last:
            input: "out"
            output: touch("last")
            group: "g"
        rule shadowed:
            output: "out"
            group: "g"
            shadow: "minimal"
            resources: gpus=1
            envmodules: "tool/1"
            shell: "echo $CUDA $TOOL $(basename $PYTHONPATH) $(basename $(dirname $PWD)) > {output}"
        """
    )
    workflow.run("--sdm", "env-modules")
    assert workflow.read_text("out") == "site loaded broken shadow"


def test_a_module_that_fails_to_load_fails_the_job(make_module_workflow, tmp_path):
    workflow = make_module_workflow(
        make_single_rule_snakefile(shell="touch ran {output}", extra='envmodules: "absent/1"')
    )
    assert "absent/1" in workflow.run("--sdm", "env-modules", status=1)
    (tmp_path / "site.yaml").write_text("extends: discovered\nmodules: {gpu: [missing/2]}")
    assert "Could not load the modules missing/2" in workflow.run(status=1)
    assert not (workflow.directory / "ran").exists()


def test_precommand_runs_before_python_and_the_rule_keeps_the_modules_pythonpath(make_module_workflow):
    workflow = make_module_workflow(
        make_single_rule_snakefile(shell="echo $EARLY $CUDA $PYTHONPATH > {output}")
    )
    workflow.run("--precommand", "export EARLY='a b'")
    assert workflow.read_text("out").startswith("a b site /")
    assert workflow.read_text("out").endswith("broken")


def test_a_container_gets_nv_its_devices_and_the_users_arguments(
    cluster, make_workflow, apptainer, image, tmp_path
):
    (bind_source := tmp_path / "my data").mkdir()
    (bind_source / "file").write_text("bound")
    command = (
        "test -e /in-image; touch {resources.tmpdir}/x; "
        "echo $(cat /mnt/file) ${{CUDA_VISIBLE_DEVICES:-none}} > {output}"
    )
    workflow = make_workflow(
        cluster("platform-r"),
        f"""
        container: "{image}"
        rule all:
            input: "gpu", "cpu"
        rule gpu:
            output: "gpu"
            resources: gpus=2
            shell: "{command}"
        rule cpu:
            output: "cpu"
            shell: "{command}"
        """,
    )
    arguments = f"--cleanenv --bind '{bind_source}':/mnt"
    env = apptainer.on_path(workflow.env) | {"APPTAINER_MESSAGELEVEL": "5", "APPTAINER_DEBUG": "true"}
    workflow.run("--sdm", "apptainer", f"--apptainer-args={arguments}", env=env)
    assert workflow.read_text("gpu").split() == ["bound", "0,1"]
    assert workflow.read_text("cpu").split() == ["bound", "none"]
    logs = {
        log.parent.name: log.read_text() for log in workflow.directory.glob(".snakemake/gpuslurm/logs/*/*")
    }
    assert ("binds for nv" in logs["gpu"], "binds for nv" in logs["cpu"]) == (True, False)


def test_conda_resolves_for_the_sites_cuda_and_works_with_its_modules(
    cluster, make_workflow, conda, tmp_path
):
    workflow = make_workflow(
        cluster("platform-r"),
        make_single_rule_snakefile(
            shell="echo $CONDA_PREFIX $SANDBOX_MODULE_CUDA ${{CONDA_OVERRIDE_CUDA:-}} > {output}",
            extra='conda: "env.yaml"',
        ),
    )
    (workflow.directory / "env.yaml").write_text("channels: [nodefaults]\ndependencies: [__cuda=12.8]\n")
    env = conda.on_path(workflow.env) | {"CONDA_OFFLINE": "1", "HOME": str(tmp_path)}
    assert "__cuda" in workflow.run("--sdm", "conda", env=env | {"CONDA_OVERRIDE_CUDA": "11.0"}, status=1)
    workflow.install_shim("scontrol")
    workflow.run("--sdm", "conda", env=env)
    assert sum("show config" in call for call in workflow.list_calls("scontrol")) == 1
    prefix, cuda = workflow.read_text("out").split()
    assert (".snakemake/conda" in prefix, cuda) == (True, "12.8.2")


def test_amd_gpus_get_rocm(start_small_cluster, make_workflow):
    workflow = make_workflow(
        start_small_cluster(nodes=[Nodes("amd", gres="gpu:mi210:2")]),
        make_single_rule_snakefile(shell="RECORD"),
    )
    workflow.run()
    assert workflow.read_variables("out")["APPTAINER_ROCM"] == "1"
    assert "APPTAINER_NV" not in workflow.read_variables("out")
