"""Time limits, interrupts and threads on the MIP routes."""

from threadpoolctl import threadpool_info, threadpool_limits

from subsetopt.core.limits import single_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_fits_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = single_blas_thread(), single_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = blas_threads()
        second.__exit__(None, None, None)
        assert 2 in before and min(during) == 1 and blas_threads() == before
