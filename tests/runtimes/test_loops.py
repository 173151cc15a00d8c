"""What the suite's `numba` mode cannot show: when the loops are taken, threads, and forks."""

import contextvars
import math
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opspec.numpy as ops
from opspec.runtimes.numpy._acceleration import LEAST_IDS

LOOKUPS = """
    import hashlib, sys
    import numpy as np
    import opspec.numpy as ops
    from opspec import tpu_embedding as te

    rng = np.random.default_rng(0)
    table, ids = rng.random((999, 64), "f"), rng.integers(999, size=30_000)

    def digest():
        config = te.Config([te.Table(n, 999, 64, te.Adam(0.1), 1) for n in "abc"], batch_size_per_tensor_core=30_000)
        with ops.EmbeddingEngine(config).as_default() as engine:
            ops.enqueue_tpu_embedding_integer_batch([ids.astype("i")] * 3, "train")
            found = ops.recv_tpu_embedding_activations(3, config)
            ops.send_tpu_embedding_gradients([table[ids]] * 3, [], config)
        found += [engine.get_state()["c"]["parameters"], ops.embedding_lookup(np.array_split(table, 4), ids)]
        found.append(ops.embedding_lookup_ragged(table, ids, np.arange(0, 30_001, 30), table[ids, 0]))
        return hashlib.sha256(b"".join(each.tobytes() for each in found)).hexdigest()
"""


def printed(code, **environment):
    script = textwrap.dedent(LOOKUPS) + textwrap.dedent(code)
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=300)


def test_only_a_large_call_imports_numba_and_none_needs_it():
    code = """
        ops.embedding_lookup(table, ids[:100]), ops.unique(ids[:100])
        print("numba" in sys.modules)
        sys.modules["numba"] = None
        print(len(digest()))
    """
    assert printed(code).split() == ["False", "64"]


def test_results_do_not_depend_on_the_threads_even_after_a_fork():
    code = """
        import multiprocessing
        print(digest(), "numba" in sys.modules)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(digest), True)
    """
    lines = {line for n in "15" for line in printed(code, NUMBA_NUM_THREADS=n).splitlines()}
    assert len(lines) == 1


@pytest.mark.parametrize(
    "before", ["ops.embedding_lookup(table, ids)", ""], ids=["pool in use", "first call"]
)
def test_a_thread_that_outlives_the_main_one_gets_its_rows(before):
    code = f"""
        import threading
        {before}

        def late():
            threading.main_thread().join()
            print((ops.embedding_lookup(table, ids) == table[ids]).all())

        threading.Thread(target=late).start()
    """
    assert printed(code, NUMBA_NUM_THREADS="3").split() == ["True"]


def test_work_is_done_once_if_no_thread_can_start(monkeypatch):
    from opspec.runtimes.numpy import _threads

    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(_threads, "_count", lambda: 3)
    monkeypatch.setattr(_threads, "_pool", lambda _: ThreadPoolExecutor(3))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert _threads.each(lambda number: -number, range(5)) == [0, -1, -2, -3, -4]


def with_least_ids(least, function, *arguments):
    context = contextvars.copy_context()
    context.run(LEAST_IDS.set, least)
    return context.run(function, *arguments)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), min_size=1), st.integers(0, 62)
)
def test_both_paths_number_values_alike(values, shift):
    x = np.array(values * 2) >> shift
    np.testing.assert_equal(*(tuple(with_least_ids(n, ops.unique, x)) for n in (0, math.inf)))


def test_an_error_in_another_thread_reaches_the_caller():
    from opspec.runtimes.numpy._threads import each

    with pytest.raises(ZeroDivisionError):
        each(lambda number: each(lambda other: 1 / (number - other), [50, 60]), range(60))
