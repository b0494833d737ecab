import errno
import os
import time
from pathlib import Path

import pytest

from snakemake_executor_plugin_gpuslurm.protocol.filesystem import find_missing_files, retry_transient


@pytest.fixture
def failed_lookups(monkeypatch):
    """The paths that an NFS client has cached as missing. Opening a directory drops those of its entries."""
    paths, scandir = set(), os.scandir

    def is_hidden(path):
        resolved = Path(os.path.realpath(path))
        return not paths.isdisjoint([resolved, *resolved.parents])

    def open_directory(directory):
        if is_hidden(directory):
            raise FileNotFoundError(directory)
        paths.difference_update([path for path in paths if path.parent == Path(directory)])
        return scandir(directory)

    for name in "exists", "isdir":
        check = getattr(os.path, name)
        monkeypatch.setattr(os.path, name, lambda path, check=check: not is_hidden(path) and check(path))
    monkeypatch.setattr(os, "scandir", open_directory)
    return paths


@pytest.mark.parametrize("cached", [["a/b/c/out"], ["a/b/c"], ["a"], ["a", "a/b/c", "a/b/c/out"]])
@pytest.mark.parametrize("output", ["a/b/c/out", "link"])
def test_an_output_is_found_although_nfs_has_cached_its_absence(tmp_path, failed_lookups, cached, output):
    (tmp_path / "a/b/c").mkdir(parents=True)
    (tmp_path / "a/b/c/out").touch()
    (tmp_path / "link").symlink_to("a/b/c/out")
    failed_lookups.update(tmp_path / name for name in cached)
    assert not os.path.exists(tmp_path / output)
    absent = str(tmp_path / "absent/out")
    assert find_missing_files([str(tmp_path / output), absent]) == [absent]


@pytest.mark.parametrize(("code", "expected_seconds"), [(errno.ESTALE, 291), (errno.ENOSPC, 0)])
def test_only_a_transient_error_is_retried_and_for_about_five_minutes(monkeypatch, code, expected_seconds):
    def fail():
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(time, "sleep", (delays := []).append)
    with pytest.raises(OSError, match=os.strerror(code)):
        retry_transient(fail)
    assert round(sum(delays)) == expected_seconds
    assert delays == sorted(delays)
