"""The dtypes that a spec can name, and the groups that stand for several."""

from collections.abc import Collection

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGER = SIGNED + UNSIGNED
FLOATING = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
ALL = ("bool", *INTEGER, *FLOATING, *COMPLEX)

GROUPS = {
    "any": ALL,
    "numeric": INTEGER + FLOATING + COMPLEX,
    "real": INTEGER + FLOATING,
    "integer": INTEGER,
    "signed": SIGNED,
    "unsigned": UNSIGNED,
    "floating": FLOATING,
    "complex": COMPLEX,
}

# What each 64-bit dtype becomes on a backend that runs without them.
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}


def expand(words: list[str]) -> tuple[str, ...]:
    """The dtypes that names of dtypes and groups stand for, in one fixed order."""
    named = {dtype for word in words for dtype in GROUPS.get(word, (word,))}
    return tuple(dtype for dtype in ALL if dtype in named)


def grouped(members: Collection[str]) -> tuple[list[str], list[str]]:
    """The dtypes that are in no whole group among `members`, and the whole groups."""
    groups, left = [], set(members)
    for group, of_group in GROUPS.items():
        if left.issuperset(of_group):
            groups.append(group)
            left.difference_update(of_group)
    return [name for name in ALL if name in left], groups


def describe(dtypes: tuple[str, ...]) -> str:
    return f"{', '.join(dtypes[:-1])} or {dtypes[-1]}" if len(dtypes) > 1 else "".join(dtypes)
