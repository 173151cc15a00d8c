"""Describes the PyTorch backend and its modes, without importing PyTorch."""

from dataclasses import replace

from opspec.backend import Backend, Mode

_GRAD = Mode("grad", gradient=True)
_TRACED = Mode("vmap", value_rules="compiled", traces=True, static_outputs=True, cost=1)
_OPTIONAL = replace(_TRACED, optional=True, cost=2)

BACKEND = Backend(
    name="torch",
    title="PyTorch",
    requires="torch",
    install="pip install 'torch>=2.13'",
    support="opspec.runtimes.torch.support",
    adapter="opspec.runtimes.torch._adapter:TorchAdapter",
    exports=("SparseTable",),
    modes=(
        Mode("eager", effects=True),
        _GRAD,
        replace(_TRACED, name="export", joins=True),
        _TRACED,
        replace(_OPTIONAL, name="compile"),
        replace(_OPTIONAL, name="compile-grad", gradient=True),
        replace(_OPTIONAL, name="compile-dynamic"),
        replace(_OPTIONAL, name="vmap-grad", gradient=True, cost=1),
        replace(_GRAD, name="forward", optional=True, derivative="forward"),
        replace(_GRAD, name="second-grad", optional=True, derivative="second"),
    ),
    # Triton's kernels run on a CPU only in its interpreter.
    environment={"cpu": {"TRITON_INTERPRET": "1"}, "gpu": {}},
    settings=("TORCH_", "TORCHINDUCTOR_", "TRITON_", "ATEN_", "ONEDNN_", "NVIDIA_TF32_"),
    constructor=("import torch", "torch.tensor({values}, dtype=torch.{dtype})"),
    has_engine=False,
)
