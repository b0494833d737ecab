"""The manual's examples run, and its tables agree with the code."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from workflows import Workflow

from snakemake_executor_plugin_gpuslurm import ExecutorSettings
from snakemake_executor_plugin_gpuslurm.sites.load import list_bundled_names

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
README = PAGES[ROOT / "README.md"]
SETTINGS = {f"--gpuslurm-{field.name.replace('_', '-')}" for field in fields(ExecutorSettings)}


def find_code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def list_first_column(text):
    return re.findall(r"^\| `([^`]+)` \|", text, re.MULTILINE)


OFFLINE_COMMANDS = sorted(
    line
    for text in PAGES.values()
    for block in find_code_blocks(text, "sh")
    for line in block.splitlines()
    if re.match(r"gpuslurm (explain --site|sites)", line) and not re.search(r"--live|discovered|\.yaml", line)
)


@pytest.mark.parametrize("line", OFFLINE_COMMANDS)
def test_commands_run(line):
    program, *arguments = shlex.split(line, comments=True)
    result = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments], capture_output=True, text=True
    )
    assert (result.returncode, bool(result.stdout)) == (0, True), result.stderr


@pytest.mark.parametrize(
    ("site", "flags"), re.findall(r"^\| `([\w-]+)` \| `(--.*)` \|", README, re.MULTILINE)
)
def test_the_readmes_rule_runs_with_the_flags_that_it_shows(cluster, tmp_path, site, flags):
    workflow = Workflow(cluster(site), tmp_path, find_code_blocks(README, "python")[0])
    assert flags in workflow.run()
    assert workflow.read_text("folded.txt") == "0,1"


def test_the_readme_counts_the_sites():
    assert f"one of {len(list_bundled_names())}" in README


def test_the_settings_table_is_complete_and_no_page_names_an_unknown_setting():
    assert set(list_first_column(PAGES[ROOT / "docs/settings.md"])) >= SETTINGS
    assert {name for text in PAGES.values() for name in re.findall(r"--gpuslurm-[a-z-]+", text)} == SETTINGS


def test_each_setting_of_the_official_plugin_has_a_row():
    assert len(set(list_first_column(PAGES[ROOT / "docs/switching.md"]))) == 1 + 21


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_and_anchors_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
