"""Holds the model on each backend to the same model in PyTorch's own layers."""

import functools
import importlib
import itertools
import runpy
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import opspec.numpy
from opspec.testing import InconclusiveError, ReferenceBound, assert_accurate

EXAMPLE = runpy.run_path(Path(__file__).with_name("classify.py"))


class Block(nn.Module):
    def __init__(self, before, width):
        super().__init__()
        stride = width // before
        self.conv1, self.bn1 = (
            nn.Conv2d(before, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
        )
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shrinking = nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shrinking) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


@pytest.fixture(scope="module")
def theirs():
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        pool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, (before, width) in enumerate(itertools.pairwise([64, 64, 128, 256, 512]), 1):
        layers[f"layer{stage}"] = nn.Sequential(Block(before, width), Block(width, width))
    layers.update(mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    model = nn.Sequential(layers)
    model.load_state_dict(load_file(hf_hub_download(EXAMPLE["MODEL"], "model.safetensors")))
    return model.eval()


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    fractal = Image.effect_mandelbrot((320, 256), (-2, -1.2, 1, 1.2), 50)
    gradients = (
        make("L").resize(fractal.size) for make in (Image.linear_gradient, Image.radial_gradient)
    )
    path = tmp_path_factory.mktemp("pictures") / "fractal.png"
    Image.merge("RGB", (fractal, *gradients)).save(path)
    return EXAMPLE["load_image"](path)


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
