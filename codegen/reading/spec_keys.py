"""Every key of the spec format, with its meaning. Messages and the schema read these tables."""

from opspec.codegen.model import ERRORS, MATRICES
from opspec.codegen.reading.records import Keys

FORMAT = 1

#: Stands for a value that a draft leaves to its reader.
TODO = "TODO"
INPUT_KINDS = ("tensor", "variable", "nested")
OUTPUT_KINDS = ("tensor", "nested", "bool")
ACCURACIES = ("exact", "rounded", "derived", "opaque")
AUTOCAST = ("promote", "lower", "first")
SAME_OR_ANY = ("same", "any")
COMPILED = {
    "zero": "the elements that it would read are zero, and pass no gradient",
    "drop": "the element is left out, and gets no gradient",
    "nan": "the results that depend on it are NaN",
    "unspecified": "the values are unspecified; shapes and dtypes still hold",
}
_SCALAR_TYPES = ("int", "float", "bool", "str", "dtype")
_ITEM_TYPES = (*_SCALAR_TYPES, "pair", "int | None", "float | None")
ATTR_TYPES = (
    *_SCALAR_TYPES,
    *("size", "axis", "axes", "scalar", "pair", "object"),
    *(f"list[{item}]" for item in _ITEM_TYPES),
)

SPEC = Keys(
    "a spec",
    {
        "format": f"the version of the spec format, {FORMAT}",
        "op": "the op's name, which is also the file's",
        "summary": "one line that says what the op does",
    },
    {
        "version": "the op's own version; raise it with a breaking change",
        "include": "fragments whose keys this spec takes over: _name, or family/_name",
        "ops": "in place of 'op': sibling ops by name, each with the keys in which it differs",
        "doc": "paragraphs that follow the summary",
        "mirrors": "the op that this one stands in for, by framework",
        "aliases": "more names by which the site's search finds the op",
        "departures": "where the op differs on purpose from what it mirrors",
        "types": "type variables, each with the dtypes that it may be",
        "inputs": "the tensor arguments",
        "attrs": "the static arguments",
        "signature": "the order of the arguments; those after '*' are keyword-only",
        "let": "named expressions",
        "ranks": "the length of a run of dimensions, where the shapes alone leave it open",
        "data_dependent": "output dimensions that only the data decides",
        "outputs": "the results",
        "errors": "written rules by id, in the order of checking",
        "gradient": "the inputs that the op is differentiable by",
        "autocast": f"how PyTorch's autocast converts mixed floating dtypes: {', '.join(AUTOCAST)}",
        "effects": "that the op reads or changes its family's state",
        "queries": "functions that the family adds to the rule language",
        "reference": "'module:function', for an existing function that is the reference",
        "kernel": "what the kernel is called with, and where it is",
        "examples": "calls that the page shows and the suite runs",
        "hints": "what generated calls keep to, beyond the rules",
        "sizes": "real models by name, each with its sizes, which the full profile runs",
    },
)
INPUT = Keys(
    "an input",
    {"doc": "what the input is"},
    {
        "dtype": "a type variable, a dtype, a group or a list of them",
        "may_be_float32": "true if it may be float32 where its type variable is half precision",
        "shape": "a shape pattern, such as [batch..., rows]",
        "kind": "tensor (the default), variable, or nested for tuples of tensors",
        "sharded": "true if the tensor may be spread by rows over a mesh of devices",
        "ragged": "true if the op maps each element apart, so that a ragged tensor gives a ragged result",
        "takes_int": "true if a Python int reaches the kernel as it is, and not as a scalar tensor",
        "optional": "true if the input may be None, which is then its default",
        "list": "true for a list of tensors; or-single if one tensor may stand for a list of one",
        "min_count": "the fewest tensors in the list; 1 by default",
        "count": "an expression for the exact number of tensors in the list",
        "each": "the dimensions that differ between the tensors of the list",
        "hints": "what generated values keep to",
    },
)
HINTS = Keys(
    "hints",
    {},
    {
        "sorted": "true if the values ascend along the last axis",
        "splits_of": "the total, if the values are row splits that run from 0 to it",
        "min": "the least value",
        "max": "the greatest value",
        "finite": "true if the op is defined only without NaN and infinities",
        "padding": "a condition on values, for the elements that reach no result and may be NaN",
        "distinct": "true if no value repeats along the last axis",
        "matrix": f"what the last two axes hold: {', '.join(MATRICES)}",
    },
)
CALL_HINTS = Keys(
    "an op's hints",
    {},
    {
        "where": "conditions that every generated call meets",
        "inputs": "the name of a function beside the reference that makes the inputs' values",
        "opt_in": "what a user's function is tried with only if it shows support for it",
    },
)
OPT_IN = Keys(
    "an opt-in",
    {},
    {
        "arguments": "optional arguments that a function need not take",
        "sizes": "by a dimension, the condition that holds for a function which takes none of them",
    },
)
CONDITIONAL_SHAPE = Keys(
    "a conditional shape",
    {
        "if": "a condition on attributes",
        "then": "the shape where it holds",
        "else": "the shape elsewhere",
    },
    {},
)
ATTR = Keys(
    "an attribute",
    {
        "type": f"one of {', '.join(ATTR_TYPES)}; or a union such as int | list[pair] | 'same'",
        "doc": "what the attribute is",
    },
    {
        "of": "the input whose axes these are, or an expression for the rank",
        "dtype": "an expression for the dtype that the scalar takes",
        "count": "an expression for the length of the list; one value stands for that many",
        "default": "the value when left out; null also makes None a valid value",
        "takes_none": "true if None stands for the default",
        "choices": "the values allowed",
        "min": "the least value, as an expression",
        "max": "the greatest value, as an expression",
        "when": "the condition under which choices and bounds are checked",
        "require": "a further condition, checked before any shape",
        "message": "the message when 'require' fails",
    },
)
OUTPUT = Keys(
    "an output",
    {"doc": "what the output is"},
    {
        "dtype": "an expression for the dtype",
        "shape": "a shape pattern",
        "accuracy": "exact, rounded, derived, opaque, {ulps: ...}, {property: ...}, or {terms: ...} for a sum",
        "exact_if": "a condition on the call, under which the output is exact",
        "nonfinite": "same (the default), or any if NaN and either infinity may stand for one another",
        "zero_sign": "same (the default), or any if an exact zero may have either sign",
        "unspecified_where": "a condition on values; where it holds, an element may be anything",
        "in_place": "the input that the op overwrites with this output",
        "kind": "tensor (the default), nested for tuples of tensors, or bool for a Python bool",
        "for": "'i in list', for a list of tensors",
    },
)
ACCURACY = Keys(
    "an accuracy",
    {},
    {
        "terms": "an expression for the most terms in one sum; None where the output is exact",
        "ulps": "an expression for the greatest error, in units in the last place",
        "property": "the name of a function, beside the reference, that judges the output",
    },
)
RULE = Keys(
    "a rule",
    {
        "require": "the condition that valid calls meet",
        "raise": f"one of {', '.join(ERRORS)}",
        "message": "the error's text, with {expressions} in braces",
    },
    {
        "when": "the condition under which the rule applies",
        "for": "'i in list', to apply the rule to each item",
        "compiled": f"for a rule on values, what compiled code gives: {', '.join(COMPILED)}",
        "doc": "the rule in words",
    },
)
EFFECTS = Keys(
    "effects",
    {"doc": "what the op reads and changes"},
    {
        "eager_only": "if the op cannot be traced, what to do instead",
        "in_graphs": "true if a graph that can call Python may hold the op all the same",
    },
)
QUERY = Keys(
    "a query",
    {"returns": "the type of the result", "doc": "what the query tells"},
    {
        "takes": "the types of the arguments",
        "state": "true if the answer depends on the family's state",
    },
)
KERNEL = Keys(
    "the kernel",
    {},
    {
        "takes": "expressions for its arguments; by default, the op's own in the order of its signature",
        "on_host": "true if it works on the host, so that NumPy inputs need not go to a device",
        "foreign": "true if no framework can trace it, as with C or CUDA",
        "paths": "'module:function' by backend, for a kernel that already exists",
    },
)
SEQUENCE = Keys(
    "an example of several calls",
    {"calls": "calls of the family's ops, in order"},
    {"objects": "bytes that the calls pass, by name", "doc": "what the example shows"},
)
EXAMPLE_CALL = Keys(
    "a call",
    {"op": "the op's name"},
    {
        "given": "the arguments by name; {ref: name} is an object or an earlier result",
        "gives": "the outputs by name",
        "as": "a name for the result",
    },
)
EXAMPLE_OBJECT = Keys(
    "an object",
    {"hex": "its bytes", "code": "the lines by which a page gives it its name; they are never run"},
    {},
)
EXAMPLE = Keys(
    "an example",
    {"given": "the arguments by name"},
    {
        "gives": "the outputs by name",
        "raises": "the id of the rule that the call breaks",
        "doc": "a caption",
    },
)
