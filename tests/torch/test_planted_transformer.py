"""The faults that are planted in the ops with most arguments, beside the right kernels. `tox -e libraries` runs every op's."""

import pytest

from opspec._base.backends import BUILT_IN
from opspec.codegen.project import built_in_project
from opspec.conformance.protocol import Start
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.op_run import OpRun
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.selection import Selection

FAULTS = "benchmarks.faults.declared"


def test_a_flash_attention_may_round_its_probabilities(opspec, monkeypatch, checkout):
    """That it may not round its scores is among the faults below."""
    monkeypatch.chdir(checkout)
    result = opspec(
        "conform", f"--impl={FAULTS}:attention__right", "--where=T == bfloat16", "--profile=smoke"
    )
    assert result.status == 0, result.out


@pytest.fixture(scope="module")
def worker(checkout):
    process = BackendProcess(Start(BUILT_IN["torch"], "cpu", [str(checkout)], None), 300)
    yield process
    process.stop()


@pytest.mark.parametrize(
    "op", ["attention", "paged_attention", "cross_entropy", "rms_norm", "rope"]
)
def test_quick_catches_each_planted_fault_by_a_case_that_passes_the_right_kernel(
    op, worker, monkeypatch, checkout
):
    monkeypatch.chdir(checkout)
    selection = Selection((op,), implementation=FAULTS, golden=False, shrink_seconds=0)
    session = open_session(built_in_project(), selection)
    suite = CallSuite(session.contracts[op], session.selection_of(op, session.columns(op)[0]))
    runs = {
        own.target.partition("__")[2]: (OpRun(session, suite, worker, column), own.modes[0])
        for (_, column), own in session.implementations.items()
    }
    right, _ = runs.pop("right")
    planned = right.plan()

    def is_caught(run, mode):
        """A faulty kernel is run only until it gives a wrong number. The last cases are the sharpest."""
        for case in reversed(planned[mode]):
            if mismatch := run.attempt_as_is(mode, case).mismatch:
                is_wrong = mismatch.check in ("value", "gradient")
                return is_wrong and not right.attempt_as_is(mode, case).mismatch
        return False

    assert len(runs) > 3
    assert [fault for fault, run in runs.items() if not is_caught(*run)] == []
