import errno
import os
import tempfile
from pathlib import Path

import numba
import pytest

from subsetopt.numerics.compiled import always_compiled


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def new_kernel():
    """Return the same kernel as a new process would have it, with nothing compiled or loaded."""

    def double(number):
        return number + number

    return always_compiled(double)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def full_disk(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("owner", "name"), [(tempfile, "TemporaryFile"), (Path, "write_bytes"), (Path, "replace")])
def test_a_kernel_runs_on_a_full_disk_and_leaves_no_file(tmp_path, monkeypatch, owner, name):
    double = new_kernel()
    monkeypatch.setattr(owner, name, full_disk)
    assert double(21) == 42
    assert files_in(tmp_path) == []


def test_two_processes_that_save_at_once_keep_their_own_signatures(monkeypatch):
    first = new_kernel()
    second = new_kernel()
    replace = os.replace

    def let_the_second_save_first(source, destination):
        monkeypatch.setattr(os, "replace", replace)
        assert second(0.25) == 0.5
        replace(source, destination)

    monkeypatch.setattr(os, "replace", let_the_second_save_first)
    assert first(3) == 6
    assert second.dispatcher.signatures == [(numba.float64,)]

    third = new_kernel()
    assert third(3) == 6
    assert third(0.25) == 0.5
    assert len(third.dispatcher.stats.cache_hits) == 2


def test_the_code_of_another_signature_is_never_loaded(tmp_path):
    new_kernel()(3)
    (for_integers,) = files_in(tmp_path)
    new_kernel()(0.25)
    (for_floats,) = set(files_in(tmp_path)) - {for_integers}
    for_floats.write_bytes(for_integers.read_bytes())
    assert new_kernel()(0.25) == 0.5


def test_a_truncated_file_is_compiled_again_and_replaced(tmp_path):
    new_kernel()(3)
    (path,) = files_in(tmp_path)
    path.write_bytes(path.read_bytes()[:100])
    for hits in (0, 1):
        double = new_kernel()
        assert double(3) == 6
        assert len(double.dispatcher.stats.cache_hits) == hits


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path, monkeypatch):
    new_kernel()(3)
    monkeypatch.setattr(tempfile, "TemporaryFile", full_disk)
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    double = new_kernel()
    assert double(3) == 6 and double(0.25) == 0.5
    assert len(double.dispatcher.stats.cache_hits) == 1 and double.disk_cache.place == f"in {tmp_path}"


def test_an_empty_folder_that_cannot_be_written_is_no_cache(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", full_disk)
    assert new_kernel().disk_cache is None
