"""What an op raises when a call breaks a rule of its spec."""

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

    def __init__(self, op: str, rule: str, message: str) -> None:
        super().__init__(op, rule, message)
        self.op = op
        self.rule = rule
        self.message = message

    def __str__(self) -> str:
        return f"{self.op}: {self.message} [{self.rule}]"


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
