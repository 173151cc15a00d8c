"""`assert_accurate` on PyTorch's own kernels, on planted faults and on references as people write them."""

import math

import pytest
import torch
import torch.nn.functional as F

from opspec.testing import assert_accurate, may_round

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype)


def softmax(x):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def layer_norm(x, weight, bias, eps=1e-5):
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt() * weight + bias


def cross_entropy(logits, labels):
    return (logits.logsumexp(-1) - logits.gather(1, labels[:, None])[:, 0]).mean()


def attention(q, k, v, first_hidden=1):
    hidden = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).triu(first_hidden)
    scores = (q.float() @ k.float().mT / math.sqrt(q.shape[-1])).masked_fill(hidden, -math.inf)
    return softmax(scores).to(v.dtype) @ v


@both_dtypes
def test_softmax(dtype):
    assert_accurate(lambda x: x.softmax(-1), softmax, normal(9, 300, dtype=dtype), gradients=True)


@both_dtypes
def test_layer_norm(dtype):
    args = [normal(*shape, dtype=dtype) for shape in ((9, 300), (300,), (300,))]
    assert_accurate(
        lambda x, w, b: F.layer_norm(x, (300,), w, b), layer_norm, *args, gradients=True
    )


@both_dtypes
def test_cross_entropy(dtype):
    args = normal(9, 300, dtype=dtype), torch.randint(300, (9,))
    # PyTorch stores the logarithms of the probabilities, and then takes their mean.
    level = "storage" if dtype == torch.bfloat16 else "float32"
    assert_accurate(F.cross_entropy, cross_entropy, *args, gradients=True, intermediates=level)


@both_dtypes
def test_attention(dtype):
    args = [normal(2, 2, 70, 16, dtype=dtype) for _ in "qkv"]
    fused = lambda *args: F.scaled_dot_product_attention(*args, is_causal=True)  # noqa: E731
    assert_accurate(fused, attention, *args, gradients=True)


def test_gelu_near_zero_where_erf_is_one_less_a_tail():
    reference = lambda x: x * (1 + torch.erf(x / math.sqrt(2))) / 2  # noqa: E731
    assert_accurate(F.gelu, reference, torch.linspace(-6, 6, 20_000))
    with pytest.raises(AssertionError):
        assert_accurate(lambda x: F.gelu(x, approximate="tanh"), reference, normal(50) / 10)


def rotated(x):
    turns = torch.polar(torch.ones(4), torch.arange(4.0))
    return torch.view_as_real(torch.view_as_complex(x.view(6, 4, 2)) * turns)


def edited_through_a_view(x):
    y = x * 2
    y[1:3, ::2].add_(x[0, :4]).sigmoid_()
    return y.T


IDS = torch.tensor([5, 0, 5, 2, 3, 3])
OWN_REFERENCES = {
    "activations": lambda x: (F.silu(x), F.softplus(x), F.mish(x), F.elu(x), F.glu(x), F.relu(x)),
    "norms": lambda x: (F.rms_norm(x, (8,)), F.normalize(x), F.group_norm(x, 2), x.std(0)),
    "a change under no_grad": lambda x: F.cosine_similarity(x, x.flip(0)),
    "losses": lambda x: (F.mse_loss(x, x.flip(0)), F.cross_entropy(x, IDS, label_smoothing=0.1)),
    "products": lambda x: (F.linear(x, x, x[:, 0]), torch.einsum("ij,ik->jk", x, x)),
    "convolution": lambda x: F.conv1d(x[None], x.view(4, 3, 4), x[0, :4], padding=1, groups=2),
    "lookups": lambda x: (F.embedding(IDS, x), x[IDS, IDS], x[x > 0], x.index_add(0, IDS, x)),
    "bags": lambda x: [F.embedding_bag(IDS, x, IDS[[1, 3, 3]], mode=m) for m in ("sum", "mean")],
    "order": lambda x: (x.topk(3), x.sort(descending=True), x.max(1), x.cumsum(1)),
    "padding": lambda x: (F.pad(x, (1, 2), value=3.0), F.pad(x, (1, 2), mode="reflect"), x.tril()),
    "complex rotation": rotated,
    "views": edited_through_a_view,
    "detach": lambda x: x + (x.round() - x).detach(),
    "module": torch.nn.Sequential(torch.nn.Linear(8, 9), torch.nn.GELU(), torch.nn.LayerNorm(9)),
}


@pytest.mark.parametrize("name", OWN_REFERENCES)
def test_a_function_is_within_its_own_bound_and_not_on_other_arguments(name):
    function, x = OWN_REFERENCES[name], normal(6, 8)
    assert_accurate(function, function, x, gradients=True)
    with pytest.raises(AssertionError):
        assert_accurate(lambda x: function(x * 1.001 + x.square() / 1000 + 1), function, x)


@both_dtypes
def test_a_mask_that_is_off_by_one_fails(dtype):
    args = [normal(1, 1, 40, 16, dtype=dtype) for _ in "qkv"]
    with pytest.raises(AssertionError, match="times the bound"):
        assert_accurate(lambda *args: attention(*args, first_hidden=2), attention, *args)


def test_a_wrong_epsilon_fails():
    args = normal(4, 64), normal(64), normal(64)
    with pytest.raises(AssertionError):
        assert_accurate(lambda *args: layer_norm(*args, eps=1e-4), layer_norm, *args)


def test_a_backward_pass_that_takes_all_cotangents_for_one_fails():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x.exp())
            return x.exp()

        @staticmethod
        def backward(ctx, cotangent):
            return ctx.saved_tensors[0] * cotangent[0]

    assert_accurate(Exp.apply, torch.exp, normal(4, 5))
    with pytest.raises(AssertionError, match=r"(?s)the gradient by .*the last 3 rows"):
        assert_accurate(Exp.apply, torch.exp, normal(4, 5), gradients=True)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent * ctx.factor, None


def test_a_missing_gradient_fails_unless_the_caller_froze_that_argument():
    x, factor = normal(5), normal(5)
    with pytest.raises(AssertionError, match=r"the gradient by args\[1\] is missing"):
        assert_accurate(Scale.apply, torch.mul, x, factor, gradients=True)
    assert_accurate(Scale.apply, torch.mul, x.requires_grad_(), factor, gradients=True)
    assert x.grad is None


def test_a_narrow_step_fails_unless_it_is_cast_marked_or_allowed():
    x = normal(500, dtype=torch.bfloat16)
    kernel = lambda x: x.exp() - 1  # noqa: E731
    with pytest.raises(AssertionError, match='passes with intermediates="storage"'):
        assert_accurate(kernel, kernel, x)
    assert_accurate(kernel, kernel, x, intermediates="storage")
    assert_accurate(kernel, lambda x: x.float().exp().bfloat16() - 1, x)
    assert_accurate(kernel, lambda x: may_round(x.exp()) - 1, x)


def test_each_function_gets_its_own_copy_with_the_same_strides():
    x, seen = normal(6, 8)[1:, ::2].T, []
    before = x.clone()

    def in_place(x):
        seen.append((x.stride(), x.storage_offset()))
        return x.mul_(3)

    assert_accurate(in_place, lambda x: x.mul_(3), x, gradients=True)
    assert torch.equal(x, before)
    assert seen == [(x.stride(), x.storage_offset())]


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_it_works_where_gradients_are_off(context):
    with context():
        assert_accurate(lambda x: x.softmax(-1), softmax, normal(3, 4))


@pytest.mark.parametrize(
    ("reference", "named"),
    [(torch.lgamma, "aten.lgamma"), (lambda x: x + torch.rand_like(x), "random numbers")],
)
def test_a_step_with_no_bound_is_named(reference, named):
    with pytest.raises(NotImplementedError, match=named):
        assert_accurate(torch.lgamma, reference, normal(3))
