"""What an audit leaves for others: its scripts, and its JSON."""

import pytest

from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import UsageError
from opspec.conformance.audit.findings import Audit, NativeCall, Score, read_audit
from opspec.conformance.audit.scripts import under_settings
from opspec.conformance.protocol import Ready

NATIVES = """
import numpy as np
from opspec.conformance.natives import table

OPS = table(pick=lambda x, ids, scale=1, side="left": x[ids] * x.dtype.type(scale))
"""


def test_a_script_sets_what_its_worker_ran_under_but_no_path():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8", "JAX_CACHE_DIR": "/home/me"}
    ready = Ready({}, "cpu", {}, settings | {"XLA_FLAGS": '--fast="1"'}, [], "", 0)
    assert under_settings("import jax", BUILT_IN["jax"], ready).splitlines() == [
        "import os",
        "",
        'os.environ["JAX_PLATFORMS"] = "cpu"',
        r'os.environ["XLA_FLAGS"] = "--fast=\"1\""',
        "",
        "import jax",
    ]


def test_a_script_sets_onednn_even_where_the_cpu_chose_it(worker_of):
    script = under_settings("", BUILT_IN["tensorflow"], worker_of("tensorflow").ready)
    assert 'os.environ["TF_ENABLE_ONEDNN_OPTS"] = ' in script


def test_an_update_replaces_the_audited_ops_and_keeps_the_others(scratch, opspec):
    scratch.write("PACKAGE/natives/numpy.py", NATIVES)
    path, old = scratch.root / "audit.json", [NativeCall("NumPy", "old", "", [])]
    Audit(0, {"other": "1"}, {"pick": [], "kept": []}, [], {"pick": old, "kept": old}).write_json(
        path
    )
    assert opspec("audit", "--op", "pick", "--update", path).status == 0
    audit = read_audit(path)
    assert audit.ops["pick"] and audit.calls["pick"] != old
    assert (audit.calls["kept"], audit.versions["other"]) == (old, "1")


def test_an_update_loses_no_framework_and_no_library():
    def score(library, level):
        return Score("gelu", library, "", level, 1, [], [], [], [], [])

    calls = [NativeCall(title, "", "", []) for title in ("NumPy", "JAX")]
    earlier = Audit(0, scores=[score("A", "old"), score("B", "old")], calls={"gather": calls})
    updated = earlier.updated(Audit(0, scores=[score("A", "new")]))
    assert updated.scores == [score("A", "new"), score("B", "old")]
    with pytest.raises(UsageError, match="has gather on JAX"):
        earlier.updated(Audit(0, calls={"gather": calls[:1]}))
