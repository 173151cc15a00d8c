"""How to install opspec and its extras. No package index has opspec, so no hint asks for it by name."""

from __future__ import annotations

import importlib.metadata
import json

from opspec import __version__

SPHINX = ("furo", "myst-parser", "sphinx", "sphinx-copybutton", "sphinx-design")
DOCS = f"pip install {' '.join(SPHINX)}"
CLUSTER = "pip install dask distributed"
ONNX = "pip install onnx"
TPU = "pip install 'jax[tpu]>=0.9' flatbuffers"


def own_source() -> str:
    """Return where this opspec was installed from, as the end of a requirement."""
    origin = json.loads(
        importlib.metadata.distribution("opspec").read_text("direct_url.json") or "{}"
    )
    if vcs := origin.get("vcs_info"):
        return f"@ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"@ {origin['url']}" if origin else f">= {__version__}"
