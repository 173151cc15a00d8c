"""The embedding engine as an object that TensorFlow and Keras save."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import opspec.tensorflow
from opspec._engines.engine_object import (
    FORMAT,
    ByTable,
    EngineObject,
    check_format,
    check_layout,
    flattened,
    nested,
)
from opspec.runtimes.tensorflow import tpu_embedding
from opspec.runtimes.tensorflow._private import Saved


class _Layout(tf.train.experimental.PythonState):  # type: ignore[misc]
    """A checkpoint restores Python state before any variable, so a refusal here changes nothing."""

    def __init__(self, layout: Callable[[], ByTable]) -> None:
        self.layout = layout

    def serialize(self) -> str:
        return json.dumps({"format": FORMAT, "tables": self.layout()})

    def deserialize(self, string_value: bytes) -> None:
        stored = json.loads(string_value)
        check_format(stored["format"], "the checkpoint of the embedding tables")
        check_layout(stored["tables"], self.layout())


class EmbeddingEngine(EngineObject, Saved):
    """A configuration, its queues and its tables. The ops act on it inside `as_default()`.

    `tf.train.Checkpoint` saves its tables, and so does a Keras model that has it as an attribute.
    """

    _ops = opspec.tensorflow
    _kernels = tpu_embedding

    def _saved_variables(self) -> dict[str, Any]:
        """Return the variables under the names that TensorFlow's `TPUEmbedding` gives them."""
        return {
            table if slot == "parameters" else f"{table}/{slot}": variable
            for (table, slots), variables in zip(
                self._layout().items(), self._engine.variables, strict=True
            )
            for slot, variable in zip(slots, variables, strict=True)
        }

    @functools.cached_property
    def _layout_record(self) -> _Layout:
        return _Layout(self._layout)

    def _checkpointed(self) -> dict[str, Any]:
        return {"_opspec_layout": self._layout_record}

    def save_own_variables(self, store: Any) -> None:
        """Keras calls this. Its stores cannot have a slash in a key, so the names go in a list."""
        arrays = flattened(self.get_state())
        store["layout"] = list(json.dumps({"format": FORMAT, "names": list(arrays)}).encode())
        for number, array in enumerate(arrays.values()):
            store[str(number)] = array

    def load_own_variables(self, store: Any) -> None:
        """Keras calls this."""
        if "layout" not in store.keys():  # noqa: SIM118  A store is no full mapping.
            raise ValueError("the file has no embedding tables")
        stored = json.loads(bytes(list(store["layout"][...])))
        check_format(stored["format"], "the file of weights")
        self.set_state(nested({name: store[str(n)] for n, name in enumerate(stored["names"])}))
