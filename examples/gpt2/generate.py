"""Runs DistilGPT2 on any backend, from one definition: `python generate.py jax "Once upon a time"`."""

from __future__ import annotations

import argparse
import importlib
import json
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "distilbert/distilgpt2"
#: All that differs between the backends: how to make a tensor, and how to reshape one.
BACKENDS = {
    "numpy": ("numpy:asarray", "numpy:reshape"),
    "jax": ("jax.numpy:asarray", "jax.numpy:reshape"),
    "tensorflow": ("tensorflow:constant", "tensorflow:reshape"),
    "torch": ("torch:tensor", "torch:reshape"),
}


class GPT2:
    def __init__(self, backend: str, model: str = MODEL) -> None:
        self.ops = importlib.import_module(f"opspec.{backend}")
        self.tensor, self.reshape = map(pkgutil.resolve_name, BACKENDS[backend])
        self.config = json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())
        self.tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        stored = load_file(hf_hub_download(model, "model.safetensors"))
        weights = {name.removeprefix("transformer."): array for name, array in stored.items()}
        weights["output.weight"] = weights["wte.weight"].T
        self.weights = {name: self.tensor(array) for name, array in weights.items()}

    def _linear(self, x: Any, name: str) -> Any:
        return self.ops.matmul(x, self.weights[f"{name}.weight"]) + self.weights[f"{name}.bias"]

    def _norm(self, x: Any, name: str) -> Any:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.ops.layer_norm(x, scale, bias, self.config["layer_norm_epsilon"])

    def _block(self, x: Any, name: str, cache: dict[str, Any] | None, offset: int) -> Any:
        joined = self._linear(self._norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
        split = self.reshape(joined, (*x.shape[:2], 3, self.config["n_head"], -1))
        query, key, value = split[:, :, 0], split[:, :, 1], split[:, :, 2]
        if cache is not None:
            positions = offset + np.arange(x.shape[1])
            key = self.ops.update_cache(cache[name][0], key, positions)
            value = self.ops.update_cache(cache[name][1], value, positions)
            cache[name] = key, value
        heads = self.ops.attention(query, key, value, causal=True, offset=offset)
        x = x + self._linear(self.reshape(heads, x.shape), f"{name}.attn.c_proj")
        hidden = self._linear(self._norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        return x + self._linear(self.ops.gelu(hidden, approximate=True), f"{name}.mlp.c_proj")

    def logits(self, ids: Any, cache: dict[str, Any] | None = None, offset: int = 0) -> Any:
        """Return `[batch, length, vocabulary]` logits of the next token, for `[batch, length]` ids.

        They follow the `offset` tokens whose keys and values are in `cache`, to which theirs are added.
        """
        x = self.ops.embedding_lookup(self.weights["wte.weight"], ids)
        x = x + self.ops.embedding_lookup(
            self.weights["wpe.weight"], offset + np.arange(x.shape[1])
        )
        for layer in range(self.config["n_layer"]):
            x = self._block(x, f"h.{layer}", cache, offset)
        return self.ops.matmul(self._norm(x, "ln_f"), self.weights["output.weight"])

    def continued(self, prompt: str, tokens: int) -> str:
        """Return the prompt, followed by the likeliest token at each of so many steps."""
        ids = self.tokenizer.encode(prompt).ids or [self.config["bos_token_id"]]
        # The cache keeps its length, so JAX compiles once for the prompt and once for all the steps.
        heads, offset = self.config["n_head"], 0
        shape = 1, len(ids) + tokens, heads, self.config["n_embd"] // heads
        cache = {
            f"h.{layer}": [self.tensor(np.zeros(shape, np.float32)) for _ in range(2)]
            for layer in range(self.config["n_layer"])
        }
        for _ in range(tokens):
            _, best = self.ops.top_k(self.logits(np.array([ids[offset:]]), cache, offset)[0, -1], 1)
            offset, ids = len(ids), [*ids, int(best[0])]
        return self.tokenizer.decode(ids)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=BACKENDS)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add")
    parser.add_argument("--model", default=MODEL, help="a GPT-2 model's name on Hugging Face")
    arguments = parser.parse_args()
    print(GPT2(arguments.backend, arguments.model).continued(arguments.prompt, arguments.tokens))
