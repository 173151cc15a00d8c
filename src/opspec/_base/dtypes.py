"""The one table of dtypes and their properties, and the groups that specs name them by."""

from collections.abc import Collection
from typing import NamedTuple


class DType(NamedTuple):
    """The facts about one dtype. A field that names another dtype is None where that is itself."""

    name: str
    kind: str
    bits: int
    #: What its sums are computed in.
    accumulator: str | None = None
    #: What it becomes on a backend that runs without 64-bit dtypes.
    narrowed: str | None = None
    #: The dtype of its real and imaginary parts.
    part: str | None = None
    #: Where a script finds it, with NumPy imported as `np`.
    module: str = "np"
    #: Whether the groups of its kind include it. A new dtype joins none, or users' specs would change.
    in_groups: bool = True
    has_infinity: bool = True


def _eight_bits(name: str, has_infinity: bool) -> DType:
    facts = DType(name, "floating", 8, accumulator="float32", module="ml_dtypes", in_groups=False)
    return facts._replace(has_infinity=has_infinity)


TABLE = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 8),
        DType("int8", "signed", 8),
        DType("int16", "signed", 16),
        DType("int32", "signed", 32),
        DType("int64", "signed", 64, narrowed="int32"),
        DType("uint8", "unsigned", 8),
        DType("uint16", "unsigned", 16),
        DType("uint32", "unsigned", 32),
        DType("uint64", "unsigned", 64, narrowed="uint32"),
        DType("float16", "floating", 16, accumulator="float32"),
        DType("bfloat16", "floating", 16, accumulator="float32", module="ml_dtypes"),
        DType("float32", "floating", 32),
        DType("float64", "floating", 64, narrowed="float32"),
        DType("complex64", "complex", 64, part="float32"),
        DType("complex128", "complex", 128, narrowed="complex64", part="float64"),
        _eight_bits("float8_e4m3fn", has_infinity=False),
        _eight_bits("float8_e5m2", has_infinity=True),
    )
}


def _of_kind(*kinds: str) -> tuple[str, ...]:
    return tuple(name for name, dtype in TABLE.items() if dtype.kind in kinds)


ALL = tuple(TABLE)
INTEGER = _of_kind("signed", "unsigned")
FLOATING = _of_kind("floating")
HALF = ("float16", "bfloat16")
COMPLEX = _of_kind("complex")
NARROWED = {name: dtype.narrowed for name, dtype in TABLE.items() if dtype.narrowed}
#: The floating dtypes that are too narrow to hold their own sums.
LOW_PRECISION = tuple(name for name, dtype in TABLE.items() if dtype.accumulator)
#: The dtypes in which a count of a few hundred goes wrong.
FRAGILE = (*(name for name in INTEGER if TABLE[name].bits == 8), *LOW_PRECISION)
#: What a kernel's steps may round to: float32 or wider, or also the dtype that its inputs are stored in.
DEFAULT_LEVEL, STORAGE_LEVEL = LEVELS = ("float32", "storage")

GROUPS = {
    group: tuple(name for name in members if TABLE[name].in_groups)
    for group, members in {
        "any": ALL,
        "numeric": INTEGER + FLOATING + COMPLEX,
        "real": INTEGER + FLOATING,
        "integer": INTEGER,
        "signed": _of_kind("signed"),
        "unsigned": _of_kind("unsigned"),
        "floating": FLOATING,
        "complex": COMPLEX,
    }.items()
}


def accumulator(name: str) -> str:
    """Return the dtype that sums of `name` are computed in."""
    return TABLE[name].accumulator or name


def real_part(name: str) -> str:
    """Return the dtype of the real part of a value of dtype `name`."""
    return TABLE[name].part or name


def _holds(wide: DType, narrow: DType) -> bool:
    """Say whether `narrow` promotes to `wide`."""
    if wide == narrow or narrow.kind == "bool":
        return True
    if narrow.name in INTEGER and wide.name in INTEGER:
        return wide.bits > narrow.bits and wide.kind in (narrow.kind, "signed")
    if wide.kind == "complex":
        return narrow.name in INTEGER or _holds(*(TABLE[real_part(d.name)] for d in (wide, narrow)))
    is_wider = narrow.kind == "floating" and wide.bits > narrow.bits
    return wide.kind == "floating" and (narrow.name in INTEGER or is_wider)


def promoted(names: Collection[str]) -> str:
    """Return the first dtype that all of `names` promote to. An integer takes a float's width."""
    holding = [d.name for d in TABLE.values() if all(_holds(d, TABLE[name]) for name in names)]
    if holding[0] in FLOATING and set(names).isdisjoint(FLOATING):
        return "float64"  # No integer dtype holds both uint64 and a signed one.
    return next((name for name in holding if name in names), holding[0])


def expand(words: list[str]) -> tuple[str, ...]:
    """Return the dtypes that names of dtypes and groups stand for, in one fixed order."""
    named = {dtype for word in words for dtype in GROUPS.get(word, (word,))}
    return tuple(dtype for dtype in ALL if dtype in named)


def grouped(members: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the dtypes that are in no whole group among `members`, and the whole groups."""
    groups, left = [], set(members)
    for group, of_group in GROUPS.items():
        if left.issuperset(of_group):
            groups.append(group)
            left.difference_update(of_group)
    return [name for name in ALL if name in left], groups


def describe(dtypes: tuple[str, ...]) -> str:
    return f"{', '.join(dtypes[:-1])} or {dtypes[-1]}" if len(dtypes) > 1 else "".join(dtypes)
