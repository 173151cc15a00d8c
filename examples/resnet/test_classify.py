"""Holds the model on each backend to the `timm` library's, which is made of PyTorch's own layers."""

import functools
import importlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import opspec.numpy
from opspec.testing import InconclusiveError, ReferenceBound, assert_accurate

EXAMPLE = runpy.run_path(Path(__file__).with_name("classify.py"))


@pytest.fixture(scope="module")
def theirs():
    return timm.create_model(f"hf-hub:{EXAMPLE['MODEL']}", pretrained=True).eval()


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    fractal = Image.effect_mandelbrot((320, 256), (-2, -1.2, 1, 1.2), 50)
    gradients = (
        make("L").resize(fractal.size) for make in (Image.linear_gradient, Image.radial_gradient)
    )
    path = tmp_path_factory.mktemp("pictures") / "fractal.png"
    Image.merge("RGB", (fractal, *gradients)).save(path)
    return path


@pytest.fixture(scope="module")
def images(picture):
    return EXAMPLE["load_image"](picture)


@pytest.fixture(scope="module")
def bound(theirs, images):
    return ReferenceBound(theirs, images)


def ours(backend, ops=None):
    ops = ops or importlib.import_module(f"opspec.{backend}")
    return functools.partial(EXAMPLE["logits"], ops, EXAMPLE["load_weights"](backend))


@pytest.mark.parametrize("backend", EXAMPLE["BACKENDS"])
def test_the_logits_are_theirs_but_for_rounding(backend, theirs, images):
    sharpness = assert_accurate(ours(backend), theirs, images)
    print(f"{backend}: {sharpness}")
    assert sharpness.smallest_error_caught < 1e-3


@pytest.mark.parametrize(
    ("op", "call", "mistake"),
    [
        ("max_pool", 0, {"strides": 1}),
        ("max_pool", 0, {"padding": "same"}),
        ("conv", 0, {"padding": 2}),
        ("conv", 19, {"padding": [[0, 2], [1, 1]]}),
        ("batch_norm", 19, {"epsilon": 1e-3}),
    ],
)
def test_a_model_with_one_wrong_layer_fails(bound, op, call, mistake):
    calls = []

    def faulty(*args, **options):
        calls.append(op)
        is_wrong = len(calls) == call + 1
        return getattr(opspec.numpy, op)(*args, **options | (mistake if is_wrong else {}))

    ops = {name: getattr(opspec.numpy, name) for name in opspec.numpy.__all__}
    with pytest.raises(AssertionError, match="expected") as failure:
        bound.check(ours("numpy", SimpleNamespace(**ops | {op: faulty})))
    assert not isinstance(failure.value, InconclusiveError)


def test_a_picture_is_prepared_as_theirs_is(theirs, picture, images):
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    with Image.open(picture) as opened:
        expected = prepare(opened)[None]
    # They resize and then crop at a whole pixel, so the two differ along sharp edges.
    assert torch.median(abs(torch.from_numpy(images) - expected)) < 0.02
    assert images.dtype == np.float32
