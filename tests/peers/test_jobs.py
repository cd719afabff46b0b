"""The whole jobs in `benchmarks/jobs/` give the same on every library, and ours are replays."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module

import numpy as np
import pytest
from documents import ROOT


@pytest.fixture(scope="module")
def jobs():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        yield import_module("benchmarks.jobs.measuring")


def test_each_job_gives_the_same_on_every_library(jobs):
    """Each has a process, since it sets its library's global options. Our `jit` is strict there."""
    ways = {way.name: way for way in jobs.WAYS}.values()
    with ExitStack() as cleanup:
        spawn = multiprocessing.get_context("spawn")
        processes = {way: cleanup.enter_context(ProcessPoolExecutor(1, spawn)) for way in ways}
        for job in jobs.JOBS:
            ours, *peers = (
                process.submit(jobs.start_job, job, way).result()[1]
                for way, process in processes.items()
            )
            assert len(peers) == 2
            assert all(np.any(part) for part in ours), job
            for theirs in peers:
                jobs.check_agreement(ours, theirs)


@pytest.mark.parametrize("wrong", [[1, 2.001], [1, np.nan], np.float32([1, 2])])
def test_a_result_that_differs_is_noticed(jobs, wrong):
    with pytest.raises(AssertionError):
        jobs.check_agreement([np.asarray(wrong)], [np.array([1.0, 2.0])])
