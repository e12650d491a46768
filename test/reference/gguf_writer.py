"""Writes a Hugging Face model's folder as a GGUF file, with the names and layouts that llama.cpp expects."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from transformers import AutoConfig, PretrainedConfig

from model_cache import ROOT

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
}


def llama_cpp(program: str, *arguments: str | Path) -> str:
    """Runs one of llama.cpp's programs, and returns all that it printed."""
    command = [ROOT / ".cache" / "llama.cpp" / "bin" / program, *arguments]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def write_gguf(folder: Path, target: Path, pre_tokenizer: str | None, dtype=np.float16, **writer_options) -> None:
    """`pre_tokenizer` is llama.cpp's name for a byte-level tokenizer. Without it, tokenizer.model is used."""
    config = AutoConfig.from_pretrained(folder)
    architecture = ARCHITECTURES[config.model_type]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture], **writer_options)
    add_settings(writer, config)
    if pre_tokenizer is None:
        add_sentencepiece(writer, folder, config)
    else:
        add_byte_level(writer, folder, config, pre_tokenizer)
    gguf.SpecialVocab(folder, load_merges=pre_tokenizer is not None).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for shard in sorted(folder.glob("*.safetensors")):
        for name, tensor in load_file(shard).items():
            array = tensor.float().numpy()
            if architecture == gguf.MODEL_ARCH.LLAMA and (".q_proj." in name or ".k_proj." in name):
                array = array.reshape(-1, 2, head_size(config) // 2, *array.shape[1:]).swapaxes(1, 2)
                array = array.reshape(tensor.shape)
            if architecture == gguf.MODEL_ARCH.GEMMA3 and name.endswith("norm.weight"):
                array = array + 1
            writer.add_tensor(
                names.get_name(name, (".weight", ".bias")), array.astype(dtype) if array.ndim > 1 else array
            )
    if config.rope_parameters.get("rope_type") == "llama3":
        writer.add_tensor("rope_freqs.weight", llama3_divisors(config))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def head_size(config: PretrainedConfig) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def add_settings(writer: gguf.GGUFWriter, config: PretrainedConfig) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    # llama.cpp's converter writes the window for Gemma alone, and leaves out the layers that have it.
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
        if config.model_type.startswith("qwen"):
            writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in config.layer_types])
    if getattr(config, "final_logit_softcapping", None):
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    if config.model_type == "gemma3_text":
        writer.add_rope_freq_base_swa(config.rope_parameters["sliding_attention"]["rope_theta"])


def llama3_divisors(config: PretrainedConfig) -> np.ndarray:
    """GGUF holds Llama 3's scaling as what each plain frequency is divided by."""
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    size = head_size(config)
    plain = config.rope_parameters["rope_theta"] ** (-torch.arange(0, size, 2) / size)
    return (plain / ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")[0]).float().numpy()


def add_byte_level(writer: gguf.GGUFWriter, folder: Path, config: PretrainedConfig, pre_tokenizer: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = [(f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(config.vocab_size)]
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = (text, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = (token["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])


def add_sentencepiece(writer: gguf.GGUFWriter, folder: Path, config: PretrainedConfig) -> None:
    pieces = SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    kinds = {
        gguf.TokenType.UNKNOWN: pieces.is_unknown,
        gguf.TokenType.CONTROL: pieces.is_control,
        gguf.TokenType.BYTE: pieces.is_byte,
    }
    ids = range(pieces.vocab_size())
    writer.add_tokenizer_model("llama")
    writer.add_token_list([pieces.id_to_piece(index) for index in ids])
    writer.add_token_scores([pieces.get_score(index) for index in ids])
    writer.add_token_types(
        [next((k for k, has in kinds.items() if has(index)), gguf.TokenType.NORMAL) for index in ids]
    )
    if config.model_type == "gemma3_text":
        writer.add_add_space_prefix(False)
