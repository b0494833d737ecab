"""Fixtures for the real programs that `make tools` unpacks in .tools/."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from snakemake_executor_plugin_gpuslurm.sandbox.modules import add_module_function

TOOLS = Path(__file__).parents[1] / ".tools"


def find_tool(pattern):
    return next(TOOLS.glob(pattern), None) or pytest.fail(f".tools/{pattern} is missing; run `make tools`")


@dataclass
class Program:
    """A directory that contains exactly one executable."""

    directory: Path

    def on_path(self, env):
        """Return env's PATH with this directory prepended, for the `env` parameter of `Cluster.run`."""
        return {"PATH": f"{self.directory}{os.pathsep}{env['PATH']}"}


def write_script(path, *argv):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n')
    path.chmod(0o755)


@pytest.fixture(scope="session")
def apptainer(tmp_path_factory):
    # For root, Apptainer requests capabilities that containers and virtual machines may withhold.
    # In a user namespace it runs as for anyone else, and still reads root's files.
    unprivileged = ["unshare", "--map-user=65534", "--map-group=65534"] if os.getuid() == 0 else []
    directory = tmp_path_factory.mktemp("apptainer")
    write_script(directory / "apptainer", *unprivileged, find_tool("apptainer/bin/apptainer"))
    return Program(directory)


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """A directory image of BusyBox. Only inside it is there a file /in-image."""
    root = tmp_path_factory.mktemp("image")
    for directory in ("bin", "dev", "etc", "home", "proc", "root", "sys", "tmp", "var/tmp"):
        (root / directory).mkdir(parents=True)
    for file in ("etc/passwd", "etc/group", "in-image"):
        (root / file).touch()
    busybox = shutil.copy(find_tool("busybox/**/bin/busybox"), root / "bin")
    subprocess.run([busybox, "--install", root / "bin"], check=True)
    write_script(root / "bin" / "bash", "sh")  # Snakemake requires bash.
    return root


@pytest.fixture(scope="session")
def conda(tmp_path_factory):
    """Real conda. Activating an environment that is already there needs no network."""
    directory = tmp_path_factory.mktemp("conda")
    write_script(directory / "conda", find_tool("conda/bin/conda"))
    return Program(directory)


@pytest.fixture
def environment_modules(tmp_path):
    """`environment_modules(env, {name: tcl})` returns `env` with Environment Modules instead of Lmod.

    The result lacks Lmod's variables, so pass it as `base` to `Cluster.run`, not as `env`.
    """

    def build_environment(env, files):
        directory = tmp_path / "tcl-modules"
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(f"#%Module\n{text}\n")
        return add_module_function(env, directory, find_tool("environment-modules/init/bash"))

    return build_environment
