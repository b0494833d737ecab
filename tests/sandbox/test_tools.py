"""The programs in .tools/ work in a sandbox's jobs."""


def test_apptainer(cluster, apptainer, image):
    slurm = cluster("platform-r")
    env = {"APPTAINER_NV": "1", "APPTAINERENV_CUDA_VISIBLE_DEVICES": "3", "OUTSIDE": "leaked"}
    script = "ls /in-image; echo $CUDA_VISIBLE_DEVICES ${OUTSIDE:-clean}"
    argv = ["apptainer", "--debug", "exec", "--cleanenv", image, "bash", "-c", script]
    result = slurm.run("srun", *argv, env=env | apptainer.on_path(slurm.env))
    assert result.stdout.split() == ["/in-image", "3", "clean"], result.stderr
    assert "Using legacy binds for nv" in result.stderr


def test_environment_modules(cluster, environment_modules):
    slurm = cluster("platform-r")
    base = environment_modules(slurm.env, {"cuda/12.8.2": "setenv LOADED_BY $ModuleTool"})
    script = "module load cuda; echo $LOADED_BY $LMOD_CMD"
    assert slurm.check_output("srun", "bash", "-c", script, base=base) == "Modules"


def test_conda(cluster, conda, tmp_path):
    slurm = cluster("platform-r")
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta" / "history").touch()
    script = f"source $(conda info --base)/bin/activate {tmp_path}; echo $CONDA_PREFIX"
    assert slurm.check_output("srun", "bash", "-c", script, env=conda.on_path(slurm.env)) == str(tmp_path)
