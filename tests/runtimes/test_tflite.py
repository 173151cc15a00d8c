"""Which ops convert to TFLite, as docs/transformations.md states."""

import numpy as np
import pytest
import tensorflow as tf

import opspec.numpy
import opspec.tensorflow

X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)
IDS = np.int32([1, 1, 0, 2])
CALLS = {
    "gather": lambda ops, x, ids: ops.gather(x, ids),
    "gather_nd": lambda ops, x, ids: ops.gather_nd(x, [ids[:2], ids[2:]]),
    "resource_gather": lambda ops, x, ids: ops.resource_gather(x, ids),
    "scatter_nd_add": lambda ops, x, ids: ops.scatter_nd_add(x, ids[:, None], x),
    "scatter_nd_update": lambda ops, x, ids: ops.scatter_nd_update(x, ids[:, None], x),
    "one_hot": lambda ops, x, ids: ops.one_hot(ids, 3),
    "embedding_lookup": lambda ops, x, ids: ops.embedding_lookup(x, ids, max_norm=0.5),
    "embedding_lookup_unique": lambda ops, x, ids: ops.embedding_lookup_unique(x, ids),
    "embedding_lookup_ragged": lambda ops, x, ids: ops.embedding_lookup_ragged(x, ids, [0, 1, 4]),
    "segment_sum": lambda ops, x, ids: ops.segment_sum(x, ids, 3),
    "segment_mean": lambda ops, x, ids: ops.segment_mean(x, ids, 3),
    "segment_max": lambda ops, x, ids: ops.segment_max(x, ids, 3),
    "segment_min": lambda ops, x, ids: ops.segment_min(x, ids, 3),
    "bincount": lambda ops, x, ids: ops.bincount(ids, 3),
    "unique": lambda ops, x, ids: ops.unique(ids).y,
    "top_k": lambda ops, x, ids: ops.top_k(x, 2).values,
    "searchsorted": lambda ops, x, ids: ops.searchsorted(ids[2:], ids),
    "ctc_loss": lambda ops, x, ids: ops.ctc_loss(ids[None, :2], x[:, None], [2], [4]),
    "ctc_greedy_decode": lambda ops, x, ids: ops.ctc_greedy_decode(x[:, None], [4]).decoded,
    "ctc_unique_labels": lambda ops, x, ids: ops.ctc_unique_labels(ids[None]).idx,
    "collapse_repeated": lambda ops, x, ids: ops.collapse_repeated(ids[None], [4])[0],
}


def converted(name):
    function = tf.function(lambda x, ids: CALLS[name](opspec.tensorflow, x, ids))
    concrete = function.get_concrete_function(*map(tf.constant, (X, IDS)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], function)
    return converter.convert()


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
@pytest.mark.parametrize("name", [name for name in CALLS if name != "searchsorted"])
def test_an_op_runs_on_tflites_own_operators(name):
    interpreter = tf.lite.Interpreter(model_content=converted(name))
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), (X, IDS), strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(found, CALLS[name](opspec.numpy, X, IDS), rtol=1e-5)


def test_searchsorted_is_refused_as_tensorflows_own_is():
    with pytest.raises(Exception, match="LowerBound"):
        converted("searchsorted")
