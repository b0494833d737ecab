"""Installs conda-forge packages, each in DIRECTORY/NAME. Needs no conda, and runs on the system's Python.

Usage: conda_tools.py DIRECTORY SPEC...
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, MatchSpec, VirtualPackage, install, solve


async def install_packages(directory: Path, specs: list[str], cache: Path) -> None:
    gateway = Gateway(cache_dir=cache / "index")
    for spec in specs:
        records = await solve(["conda-forge"], [spec], gateway, virtual_packages=VirtualPackage.detect())
        prefix = directory / MatchSpec(spec).name.normalized
        await install(records, prefix, cache_dir=cache / "packages", show_progress=False)


with TemporaryDirectory() as cache_directory:
    asyncio.run(install_packages(Path(sys.argv[1]).resolve(), sys.argv[2:], Path(cache_directory)))
