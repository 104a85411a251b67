"""When a kernel is compiled, on a clock that the tests set."""

import numba
import numpy as np
import pytest

from subsetopt import InputError
from subsetopt.numerics.compiled import kernel, large_kernel
from subsetopt.numerics.jit import kernel as tiers
from subsetopt.numerics.jit import waiting
from subsetopt.numerics.jit.kernel import Policy


class FakeTime:
    """Python takes `step` seconds between two looks at this clock."""

    def __init__(self):
        self.now = 0.0
        self.step = 0.0

    def perf_counter(self):
        self.now += self.step
        return self.now


@pytest.fixture(autouse=True)
def time(tmp_path, monkeypatch):
    time = FakeTime()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Policy, "mode", "auto")
    monkeypatch.setattr(Policy, "fits", 0)
    monkeypatch.setattr(tiers, "perf_counter", time.perf_counter)
    monkeypatch.setattr(tiers, "_seconds_per_byte", lambda: 0.01)  # so a tiny kernel takes some 11 s to compile
    return time


def new_kernel(decorate=kernel):
    def first(values):
        return values[0]

    return decorate(first)


def calls_until_compiled(function):
    calls = 0
    while not function.is_compiled:
        assert function(np.ones(3)) == 1.0
        calls += 1
    return calls


def test_it_is_compiled_once_its_calls_add_up_and_then_at_once(time, monkeypatch, capsys):
    monkeypatch.setattr(tiers, "LARGEST_PART", 0)  # so that it counts as large
    time.step = 1.0
    assert 5 < calls_until_compiled(new_kernel(large_kernel("an example"))) < 11
    assert "compiling an example, which takes about 10 s" in capsys.readouterr().err
    assert calls_until_compiled(new_kernel(large_kernel("an example"))) == 1
    assert capsys.readouterr().err == ""


def test_a_small_one_is_compiled_after_a_quarter_of_its_compile_time(time):
    time.step = 1.0
    assert calls_until_compiled(new_kernel()) == 4


def test_it_is_compiled_sooner_after_many_fits(time):
    time.step = 1.0
    Policy.fits = 200
    assert calls_until_compiled(new_kernel()) == 2


def test_quick_calls_compile_nothing_but_a_large_array_does():
    first = new_kernel()
    assert [first(np.ones(3)) for _ in range(100)] == [1.0] * 100 and not first.is_compiled
    assert first(np.ones(1_000_000)) == 1.0 and first.is_compiled


@kernel
def part(count):
    return count + 1.0


@kernel
def whole(count):
    for _ in range(9):
        count = part(count)
    return count


def test_a_hot_callee_is_compiled_alone(time):
    time.step = 1.0
    assert whole(0.0) == 9.0
    assert part.is_compiled and not whole.is_compiled


def test_time_in_a_compiled_callee_is_no_reason_to_compile_its_caller(time, monkeypatch):
    def slow(count):
        time.now += 100.0
        return count + 1.0

    monkeypatch.setattr(whole, "seconds_in_python", 0.0)
    monkeypatch.setattr(part, "is_compiled", True)
    monkeypatch.setitem(vars(part), "dispatcher", slow)
    assert [whole(0.0) for _ in range(5)] == [9.0] * 5 and not whole.is_compiled


def test_time_limits_leave_out_the_time_in_python(time, monkeypatch):
    monkeypatch.setattr(waiting, "time", time)
    monkeypatch.setattr(waiting.WAITING, "total", 0.0)

    @kernel
    def slow(clock):
        clock.now += 100.0

    slow(time)
    assert (time.now, waiting.working_time()) == (100.0, 0.0)


@pytest.mark.parametrize("mode", ["never", "always"])
def test_arithmetic_is_the_same_either_way(mode):
    Policy.mode = mode

    @kernel
    def edges(zero, huge):
        nothing = zero / zero
        return 1.0 / zero, huge**2, max(nothing, 1.0), max(1.0, nothing), min(nothing, 1.0), min(1.0, nothing)

    results = edges(0.0, 1e300)
    np.testing.assert_equal(results, (np.inf, np.inf, np.nan, 1.0, np.nan, 1.0))
    assert {type(result) for result in results} == {float} and edges.is_compiled == (mode == "always")


def test_an_unknown_mode_is_named():
    Policy.mode = "sometimes"
    with pytest.raises(InputError, match=r"SUBSETOPT_COMPILE must be one of auto, always, never, not 'sometimes'"):
        new_kernel()(np.ones(3))


@pytest.mark.parametrize(("waited", "messages"), [(0.0, 0), (100.0, 1)])
def test_small_kernels_are_mentioned_once_if_they_add_up_to_a_long_wait(waited, messages, monkeypatch, capsys):
    monkeypatch.setattr(waiting._Announcer, "has_spoken", False)
    monkeypatch.setattr(waiting, "working_time", lambda: waiting.time.perf_counter() - waited)
    monkeypatch.setattr(Policy, "mode", "always")
    assert new_kernel()(np.ones(3)) == kernel(lambda values: values[1])(np.ones(3))
    assert capsys.readouterr().err.count("compiling inner loops") == messages
