"""Compares the model on each backend with the `transformers` library's."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

EXAMPLE = runpy.run_path(Path(__file__).with_name("generate.py"))
PROMPT, TOKENS = "The same gather raises in one framework and wraps in another, so", 12


@pytest.fixture(scope="module")
def theirs():
    tokenizer = AutoTokenizer.from_pretrained(EXAMPLE["MODEL"])
    model = AutoModelForCausalLM.from_pretrained(EXAMPLE["MODEL"]).eval()
    # This is longer than attention's block of queries.
    long, short = (tokenizer(text, return_tensors="pt").input_ids for text in (PROMPT * 12, PROMPT))
    with torch.no_grad():
        continued = model.generate(short, max_new_tokens=TOKENS, do_sample=False)
        return long.numpy(), model(long).logits.numpy(), tokenizer.decode(continued[0])


@pytest.mark.parametrize("backend", EXAMPLE["BACKENDS"])
def test_the_logits_and_the_greedy_continuation_are_theirs(backend, theirs):
    ids, logits, text = theirs
    model = EXAMPLE["GPT2"](backend)
    error = np.abs(np.asarray(model.logits(ids)) - logits).max()
    print(f"{backend}: the logits differ by at most {error:.1e}")
    assert error < 1e-3
    assert model.continued(PROMPT, TOKENS) == text
