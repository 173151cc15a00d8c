import numpy as np
import pytest

from opspec._base.backends import BUILT_IN
from opspec.backend import Mode
from opspec.codegen.project import built_in_project
from opspec.conformance.case import Case
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.reference import Reference
from opspec.conformance.implementation import Subject
from opspec.conformance.running.requests import request_for


@pytest.mark.parametrize(
    ("subject", "layout"),
    [
        (
            Subject(
                BUILT_IN["tensorflow"],
                "opspec.tensorflow:resource_gather",
                "opspec.shapes:resource_gather",
            ),
            "strided",
        ),
        (Subject(BUILT_IN["numpy"], "mine:gather"), "strided"),
        (Subject(BUILT_IN["tensorflow"], "mine:gather"), "native"),
    ],
)
def test_only_a_binding_is_given_another_frameworks_arrays(subject, layout):
    project = built_in_project()
    op = project.ops["resource_gather"]
    case = Case(op, {"resource": np.ones(2), "indices": np.int32([0])}, layout="strided")
    request = request_for(Expectation(case, Reference(project, op), False), Mode("eager"), subject)
    assert (request.layouts, request.positional) == ([layout] * 2, 2)
