"""Describes the PyTorch backend and its modes, without importing PyTorch."""

from dataclasses import replace

from opspec.backend import Backend, Mode

# PyTorch has no variables. An input that may be one elsewhere may be a SparseTable here.
_EAGER = Mode("eager", effects=True, budget="eager", variables=False, strided=True)
_GRAD = Mode("grad", gradient=True, variables=False, strided=True)
_TRACED = Mode(
    "vmap",
    value_rules="compiled",
    traces=True,
    static_outputs=True,
    variables=False,
    cost=1,
    budget="other",
)
_OPTIONAL = replace(_TRACED, optional=True, cost=2, strided=True)
_BY_ELEMENT = replace(_GRAD, optional=True, strided=False)
_MODES = (
    _EAGER,
    _GRAD,
    replace(_TRACED, name="export", budget="compiled", joins=True, strided=True),
    _TRACED,
    replace(_OPTIONAL, name="compile"),
    replace(_OPTIONAL, name="compile-grad", gradient=True),
    replace(_OPTIONAL, name="compile-dynamic"),
    replace(_OPTIONAL, name="vmap-grad", gradient=True, cost=1, strided=False),
    replace(_BY_ELEMENT, name="forward", derivative="forward"),
    replace(_BY_ELEMENT, name="second-grad", derivative="second"),
)
_SUMMARIES = {
    "eager": "One op at a time",
    "grad": "With its gradient",
    "export": "Through `torch.export`",
    "vmap": "Under `torch.func.vmap`",
    "compile": "Under `torch.compile(fullgraph=True)`",
    "compile-grad": "With its gradient, under `torch.compile`",
    "compile-dynamic": "Under `torch.compile`, with symbols for sizes",
    "vmap-grad": "With its gradient, under `torch.func.vmap`",
    "forward": "Differentiated in forward mode",
    "second-grad": "Differentiated twice",
}

BACKEND = Backend(
    name="torch",
    title="PyTorch",
    requires="torch",
    install="pip install 'torch>=2.13'",
    support="opspec.runtimes.torch.support",
    namespace="opspec.runtimes.torch._array_api",
    portable_wrapper="opspec.runtimes.torch._array_api:_on_inputs_device",
    adapter="opspec.runtimes.torch._suite.adapter:TorchAdapter",
    foreign="opspec.runtimes.torch._binding.foreign",
    exports=("SparseTable",),
    modes=tuple(replace(mode, summary=_SUMMARIES[mode.name]) for mode in _MODES),
    # Triton's kernels run on a CPU only in its interpreter.
    environment={"cpu": {"TRITON_INTERPRET": "1"}, "gpu": {}},
    settings=("TORCH_", "TORCHINDUCTOR_", "TRITON_", "ATEN_", "ONEDNN_", "NVIDIA_TF32_"),
    constructor=("import torch", "torch.tensor({values}, dtype=torch.{dtype})"),
    variables=True,
    autocasts=True,
    has_engine=False,
)
