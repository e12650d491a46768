"""Small random language models, as onnxruntime-genai's builder exports them for the CPU.

Each model's cases are one conversation, in which every step is fed the state that onnxruntime gave at the step before.
"""

import json
import logging
import runpy
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import torch
import transformers
from tokenizers import Tokenizer, models

from model_cache import main, save_cases

VOCABULARY, WINDOW, WINDOW_CAPACITY = 96, 4, 6

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 64,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
GEMMA = SIZES | {"intermediate_size": 128, "sliding_window": WINDOW, "query_pre_attn_scalar": 32}
QWEN = SIZES | {
    "head_dim": 64,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}


def gemma2():
    return transformers.Gemma2ForCausalLM(transformers.Gemma2Config(**GEMMA, attn_logit_softcapping=2.0))


def gemma3():
    """The builder makes every sixth layer a global one, and looks for the angles where transformers 4 kept them."""
    model = transformers.Gemma3ForCausalLM(transformers.Gemma3TextConfig(**GEMMA | {"num_hidden_layers": 6}))
    model.config.rope_parameters |= {"rope_type": "default", "rope_theta": 1e6, "rope_local_base_freq": 1e4}
    return model


def qwen35():
    config = transformers.Qwen3_5Config(text_config=QWEN | {"intermediate_size": 128}, vision_config=VISION)
    return transformers.Qwen3_5ForConditionalGeneration(config)


def qwen35_moe():
    config = transformers.Qwen3_5MoeConfig(text_config=QWEN | EXPERTS, vision_config=VISION)
    return transformers.Qwen3_5MoeForConditionalGeneration(config)


def export(folder: Path, make_model, precision: str) -> None:
    torch.manual_seed(0)
    model = make_model()
    # Weights as they are initialized are so small that every query would attend to all its keys alike.
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0"))
    with tempfile.TemporaryDirectory() as source, redirect_stdout(sys.stderr):
        model.save_pretrained(source)
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(source)
        options = ["-i", source, "-o", str(folder), "-c", f"{source}/cache", "-p", precision, "-e", "cpu"]
        # By default int4 rounds activations to 8 bits, and one that falls the other way moves such logits by 2%.
        options += ["--extra_options", "hf_token=false", "exclude_embeds=false", "accuracy_level=1"]
        with mock.patch("sys.argv", ["builder", *options]):
            runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def empty_state(declared, head_size: int) -> np.ndarray:
    """A batch of one. A cache for a window has its whole capacity from the start, and any other cache is empty."""
    sizes = {
        "batch_size": 1,
        "past_sequence_length": 0,
        "past_sliding_length": WINDOW_CAPACITY,
        "kv_cache_dim": head_size,
    }
    return np.zeros([sizes.get(size, size) for size in declared.shape], np.float32)


def converse(folder: Path, make_model, precision: str = "fp32") -> None:
    export(folder, make_model, precision)
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    declared = {each.name: each for each in session.get_inputs()}
    head_size = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]
    state = {name: empty_state(each, head_size) for name, each in declared.items() if name.startswith("past")}
    random, cases, total = np.random.default_rng(0), {}, 0
    for length in [5, 1, 1, 1, 1, 8, 1]:
        places = np.arange(total, total + length)[None]
        total += length
        feeds = {"input_ids": random.integers(VOCABULARY, size=(1, length)), "attention_mask": np.ones((1, total), int)}
        if "position_ids" in declared:
            feeds["position_ids"] = places if len(declared["position_ids"].shape) == 2 else np.stack([places] * 3)
        cases[f"{length}-of-{total}"] = feeds = feeds | state
        presents = ["present" + name[name.index(".") :] for name in state]
        state = dict(zip(state, session.run(presents, feeds), strict=True))
    save_cases(folder, cases)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    main(
        {
            "genai-gemma2": partial(converse, make_model=gemma2),
            "genai-gemma3": partial(converse, make_model=gemma3),
            "genai-qwen3.5": partial(converse, make_model=qwen35),
            "genai-qwen3.5-moe": partial(converse, make_model=qwen35_moe),
            "genai-qwen3.5-moe-int4": partial(converse, make_model=qwen35_moe, precision="int4"),
        }
    )
