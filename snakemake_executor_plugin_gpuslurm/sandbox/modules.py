"""Mock module files, and the environment in which Lmod finds them."""

import re
import subprocess
from pathlib import Path

from .layout import Layout

LMOD_INIT = Path("/usr/share/lmod/lmod/init/bash")
_MODULE_STATE = re.compile(
    r"_*(LMOD|MODULE|ModuleTable|LOADEDMODULES|LMFILES).*|BASH_FUNC_(_?module|ml).*|BASH_ENV"
)


def write_modules(directory: Path, layout: Layout) -> None:
    sources = {name: _format_mock_module(name) for name in layout.modules} | dict(layout.module_files)
    directory.mkdir()
    for name, source in sources.items():
        has_versions = any(other.startswith(f"{name}/") for other in sources)
        path = (directory / (name if source.startswith("#%Module") else f"{name}.lua")).resolve()
        if path.is_relative_to(directory.resolve()) and not has_versions:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)


def add_module_function(env: dict[str, str], directory: Path, init: Path = LMOD_INIT) -> dict[str, str]:
    """Return env with an exported `module` function that finds only the modules in directory."""
    clean_env = {name: value for name, value in env.items() if not _MODULE_STATE.fullmatch(name)}
    overrides = {"MODULEPATH": str(directory), "LMOD_IGNORE_CACHE": "1"}
    script = '. "$0" >&2; env -0 -u _ -u SHLVL -u PWD'
    argv = ["bash", "-c", script, str(init)]
    listing = subprocess.check_output(argv, env=clean_env | overrides, errors="surrogateescape")
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry) | overrides


def _format_mock_module(module: str) -> str:
    name, _, version = re.sub(r"[^\w/.+-]", "_", module).partition("/")
    variable = re.sub(r"\W", "_", name).upper()
    return f'setenv("SANDBOX_MODULE_{variable}", "{version or "default"}")\n'
