"""What an op raises when a call breaks a rule of its spec."""

import sys

__all__ = [
    "DTypeError",
    "FailedPreconditionError",
    "InvalidArgumentError",
    "OpError",
    "OutOfRangeError",
    "ShapeError",
]


class OpError(Exception):
    """A broken rule. `op` names the op, and `rule` is the rule's id on the op's page."""

    # Tells AutoGraph to let the error through, and not to raise one of its own classes instead.
    ag_pass_through = True

    op: str
    rule: str
    message: str

    def __init__(self, op: str, rule: str | None = None, message: str = "") -> None:
        if rule is not None:
            super().__init__(f"{op}: {message} [{rule}]")
            self.op, self.rule, self.message = op, rule, message
            return
        # Keras, pickle and others rebuild an error from one text, to which they may have added.
        super().__init__(op)
        original = sys.exception()
        while original is not None and not isinstance(original, OpError):
            original = original.__context__
        self.op, self.rule, self.message = (
            (original.op, original.rule, original.message) if original else ("", "", op)
        )


class DTypeError(OpError, TypeError):
    """A tensor has a dtype that the op does not take."""


class ShapeError(OpError, ValueError):
    """A tensor has the wrong rank or size."""


class InvalidArgumentError(OpError, ValueError):
    """An attribute, or the values of a tensor, are not allowed."""


class OutOfRangeError(OpError, IndexError):
    """An index, id or length lies outside its range."""


class FailedPreconditionError(OpError, RuntimeError):
    """The state that the op works on is not ready for this call."""
