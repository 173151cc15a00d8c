"""Describes the backend to opspec. Importing this does not import PyTorch."""

from opspec.backend import Backend, Mode

BACKEND = Backend(
    name="torch",
    title="PyTorch",
    requires="torch",
    install="pip install torch",
    support="opspec_torch.support",
    adapter="opspec_torch.adapter:TorchAdapter",
    modes=(Mode("eager"), Mode("grad", gradient=True)),
    package="opspec_torch",
    ops=(
        *("resource_gather", "embedding_lookup_unique", "ctc_unique_labels"),
        *("gather", "one_hot", "segment_sum", "top_k", "unique"),
    ),
)
