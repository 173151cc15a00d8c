"""Runs ResNet-18 on any backend, from one definition: `python classify.py jax photo.jpg`."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np

MODEL = "timm/resnet18.a1_in1k"
#: All that differs between the backends: how to make a tensor.
BACKENDS = {
    "numpy": "numpy:asarray",
    "jax": "jax.numpy:asarray",
    "tensorflow": "tensorflow:constant",
    "torch": "torch:tensor",
}
#: How the model's images were prepared in training.
SIDE, SHORTER_SIDE, MEAN, DEVIATION = 224, 235, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def logits(ops: Any, weights: dict[str, Any], images: Any) -> Any:
    """Return `[batch, 1000]` logits for `[batch, 3, height, width]` images. `ops` is a backend."""

    def layer(x: Any, conv: str, norm: str, strides: int, padding: int) -> Any:
        x = ops.conv(x, weights[f"{conv}.weight"], strides=strides, padding=padding)
        parts = ("weight", "bias", "running_mean", "running_var")
        return ops.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    def block(x: Any, name: str, strides: int) -> Any:
        y = ops.relu(layer(x, f"{name}.conv1", f"{name}.bn1", strides, 1))
        y = layer(y, f"{name}.conv2", f"{name}.bn2", 1, 1)
        if strides > 1:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", strides, 0)
        return ops.relu(ops.add(x, y))

    x = ops.max_pool(ops.relu(layer(images, "conv1", "bn1", 2, 3)), 3, strides=2, padding=1)
    for stage, strides in enumerate((1, 2, 2, 2), 1):
        x = block(block(x, f"layer{stage}.0", strides), f"layer{stage}.1", 1)
    return ops.add(ops.matmul(ops.mean(x, axis=(2, 3)), weights["fc.weight"]), weights["fc.bias"])


def load_weights(backend: str) -> dict[str, Any]:
    # Imported here, so that the definition above needs only opspec.
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    stored["fc.weight"] = stored["fc.weight"].T
    tensor = pkgutil.resolve_name(BACKENDS[backend])
    return {name: tensor(array) for name, array in stored.items()}


def load_image(path: Path) -> np.ndarray:
    """Return the middle of a picture, as a batch of one."""
    from PIL import Image

    with Image.open(path) as picture:
        half = min(picture.size) * SIDE / SHORTER_SIDE / 2
        x, y = picture.width / 2, picture.height / 2
        box = x - half, y - half, x + half, y + half
        middle = picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
    return (
        ((np.asarray(middle) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype("float32")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=BACKENDS)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    try:
        image = load_image(arguments.picture)
    except OSError as error:
        parser.error(str(error))
    ops = importlib.import_module(f"opspec.{arguments.backend}")
    shares, classes = ops.top_k(ops.softmax(logits(ops, load_weights(arguments.backend), image)), 5)
    for share, number in zip(np.asarray(shares[0]), np.asarray(classes[0]), strict=True):
        print(f"{share:6.1%}  ImageNet class {number}")
