"""The lines by which a module of bindings finds its kernels when it is imported.

They are the same whichever kernel files exist. For each op they hold what a portable kernel needs
of the spec, as a `Signature` of runtimes/common/portable.py.
"""

from __future__ import annotations

from opspec.codegen.emit.lower_expression import ExpressionLowering
from opspec.codegen.emit.lowering import Needs
from opspec.codegen.emit.python_text import INDENT, literal, string, tuple_of, wrapped_call
from opspec.codegen.emit.target import Target
from opspec.codegen.language.expressions import DTYPE, Expr, Form
from opspec.codegen.model import AccuracyKind, Bind, Op, Output
from opspec.codegen.project import Project, may_be_portable


def _parameters(op: Op) -> list[str]:
    names: list[str] = []
    for number, formula in enumerate(op.kernel_arguments):
        is_plain = formula.expr.form is Form.NAME and formula.expr.value not in names
        names.append(formula.expr.value if is_plain else f"_argument{number}")
    return names


def _from_arguments(op: Op, expr: Expr, parameters: list[str]) -> Expr | None:
    """Return an expression in terms of the kernel's arguments, or None if it reads more than those."""
    for step in reversed(op.steps):
        if isinstance(step, Bind) and not step.refines and step.name not in parameters:
            expr = expr.with_name(step.name, step.value)
    return expr if set(expr.names()) <= set(parameters) else None


class _Table:
    def __init__(self, target: Target, ops: list[Op], needs: Needs) -> None:
        self._target, self._needs = target, needs
        self._op_names = {op.name for op in ops}
        self.functions: list[str] = []

    def _result(self, op: Op, output: Output, parameters: list[str]) -> str | None:
        """Return where an output's dtype comes from, as code."""
        expr = _from_arguments(op, output.dtype.expr, parameters) if output.dtype else None
        if expr is None:
            return None
        if expr.form is Form.DTYPE:
            return string(expr.value)
        if (expr.form, expr.value) == (Form.CALL, "dtype") and expr.args[0].form is Form.NAME:
            return str(parameters.index(expr.args[0].value))
        shadowed = frozenset((*self._op_names, *op.symbols))
        lowering = ExpressionLowering(op, self._target.open_shapes, shadowed)
        source, name = lowering.source(expr), f"_dtype_of_{op.name}_{op.outputs.index(output)}"
        self._needs.names |= {"Any", *lowering.uses}
        self._needs.dtype_lists |= lowering.constants
        typed = [f"{each}: Any" for each in ("_call", *parameters)]
        self.functions += wrapped_call(f"def {name}", typed, 0, " -> Any:")
        self.functions += [INDENT + line for line in (*lowering.facts.values(), f"return {source}")]
        self.functions += ["", ""]
        return name

    def entry(self, op: Op) -> list[str]:
        if not may_be_portable(op):
            return [f"{string(op.name)}: None,"]
        self._needs.names.add("_Signature")
        parameters, inputs = _parameters(op), {tensor.name for tensor in op.inputs}
        exprs = list(enumerate(formula.expr for formula in op.kernel_arguments))
        tensors = tuple(n for n, e in exprs if e.form is Form.NAME and e.value in inputs)
        results = [self._result(op, output, parameters) for output in op.outputs]
        fields = [f"tensors={literal(tensors)}", f"results={tuple_of(list(map(str, results)))}"]
        kinds = [(n, (e.type.item or e.type).kind) for n, e in exprs]
        if dtypes := tuple(n for n, kind in kinds if kind == DTYPE.kind):
            fields.append(f"dtypes={literal(dtypes)}")
        casts_back = all(r or not o.dtype for r, o in zip(results, op.outputs, strict=True))
        if not casts_back or all(o.accuracy.kind is AccuracyKind.EXACT for o in op.outputs):
            fields.append("widens=False")
        if op.data_dependent or op.kernel_on_host or any(kind == "object" for _, kind in kinds):
            fields.append("compiles=False")
        return wrapped_call(f"{string(op.name)}: _Signature", fields, 2, ",")


def kernel_table(project: Project, target: Target, ops: list[Op], needs: Needs) -> list[str]:
    """Return the lines that define `_kernels`, and add what they need to `needs`."""
    table, family = _Table(target, ops, needs), ops[0].family
    entries = [line for op in ops if target.name not in op.kernels for line in table.entry(op)]
    arguments = [
        "Call,",
        f"own={string(f'{project.kernels}.{target.name}.{family}')},",
        f"portable={string(f'{project.portable_kernels}.{family}')},",
        f"namespace={literal(target.namespace)},",
        f"wrapper={literal(target.portable_wrapper)},",
        "ops={",
        *(INDENT + line for line in entries),
        "},",
    ]
    call = ["_kernels = _find_kernels(", *(INDENT + line for line in arguments), ")"]
    return [*([""] if table.functions else []), *table.functions, *call]
