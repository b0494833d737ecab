"""What users see of the patches, on a Slurm cluster."""

import pytest
from snakemake import __version__
from workflows import Workflow, make_single_rule_snakefile

EAGER_IMPORTS = """
import registers_plugin
assert sys.is_registered

def import_missing_module():
    try:
        exec("import not_installed", {})
    except ImportError:
        return True

assert import_missing_module()
import requests, sqlmodel, pulp
assert all(module.__file__ for module in (requests, sqlmodel, pulp)), "a stub is visible"

rule block:
    input: "first"
    output: "out"
    resources: runtime=10
    run:
        exec("import imported_by_block", {})
        assert "imported_by_block" in sys.modules and import_missing_module()
        Path(output[0]).touch()
rule first:
    output: "first"
    resources: runtime=10
    shell: "touch {output}"
"""


@pytest.fixture
def make_workflow(cluster, tmp_path, request):
    def make_workflow(snakefile):
        workflow = Workflow(cluster("platform-r"), tmp_path, snakefile)
        request.addfinalizer(workflow.close)
        return workflow

    return make_workflow


def run_with_modified_snakemake(workflow, statements, status):
    """Return the output of workflow, where every Python process first executes statements."""
    (workflow.directory / "sitecustomize.py").write_text(statements)
    return workflow.run(env={"PYTHONPATH": str(workflow.directory)}, status=status)


@pytest.mark.parametrize(
    ("patch_name", "statements"),
    [
        ("spawn_member", "from snakemake.executors import local; del local.Executor.spawn_job"),
        ("override_conda_cuda", "from snakemake.deployment import conda; del conda.Env.create"),
    ],
    ids=["applied in the job", "applied by the settings"],
)
def test_a_required_patch_fails_before_any_submission(make_workflow, patch_name, statements):
    workflow = make_workflow(make_single_rule_snakefile(shell="touch {output}"))
    output = run_with_modified_snakemake(workflow, f"import snakemake.cli\n{statements}", status=1)
    assert f"Snakemake {__version__} is incompatible with gpuslurm's patch {patch_name}" in output
    assert "pip install snakemake==" in output
    assert not workflow.list_calls("sbatch")


def test_an_optional_patch_is_skipped_with_a_warning(make_workflow):
    workflow = make_workflow(make_single_rule_snakefile(shell="touch {output}"))
    statements = (
        "from snakemake import parser, workflow\nworkflow.parse = lambda *a, **k: parser.parse(*a, **k)"
    )
    output = run_with_modified_snakemake(workflow, f"import snakemake.cli\n{statements}", status=0)
    assert output.count("gpuslurm skips its patch cache_translations") == 1


def test_a_snakefile_may_wrap_a_patched_attribute(make_workflow):
    snakefile = """
        from snakemake.executors import local
        run_wrapper = local.run_wrapper
        local.run_wrapper = lambda *args: run_wrapper(*args)
    """
    make_workflow(snakefile + make_single_rule_snakefile(shell="touch {output}")).run()


def test_imports_are_eager_and_unstubbed_in_forked_jobs(make_workflow):
    workflow = make_workflow(EAGER_IMPORTS)
    (workflow.directory / "registers_plugin.py").write_text("import sets_variable")
    (workflow.directory / "sets_variable.py").write_text("import sys; sys.is_registered = True")
    (workflow.directory / "imported_by_block.py").touch()
    workflow.run("--gpuslurm-reuse")
    assert (workflow.directory / "out").exists()
