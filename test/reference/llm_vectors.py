"""Writes test/unit/llm/vectors: a tiny random model of each architecture, as a folder and as GGUF.

Beside each are transformers' logits and tokens, and the ids that the Rust tokenizer and SentencePiece give.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.tokenization_utils_base import generate_merges

from gguf_writer import write_gguf
from model_cache import ROOT
from multilingual_texts import TEXTS

VECTORS = ROOT / "test" / "unit" / "llm" / "vectors"
VOCABULARY_SIZE = 384
# How many tokens of the sequence have been seen, for each row of logits.
LENGTHS = [1, 6, 75, 76, 77]
MESSAGES = [
    {"role": "user", "content": "Why is the sky blue?"},
    {"role": "assistant", "content": "The air's doing."},
    {"role": "user", "content": " And at night? "},
]

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|"
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def template(opening: str, closing: str, start: str = "{{ bos_token }}") -> str:
    turn = opening.replace("ROLE", "{{ message.role }}") + "{{ message.content | trim }}" + closing
    reply = opening.replace("ROLE", "assistant")
    refusal = "{% if message.role == 'tool' %}{{ raise_exception('There are no tools') }}{% endif %}"
    return f"{start}{{% for message in messages %}}{refusal}{turn}{{% endfor %}}{reply}"


def byte_level(digits: str, specials: list[str], **options) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(**options))
    words = pre_tokenizers.Split(Regex(WORDS.replace("DIGITS", digits)), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    # A few rows of the embeddings stand for no token, as in Qwen's.
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY_SIZE - 8, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*TEXTS, "1234567 " * 9], trainer)
    tokenizer.add_special_tokens(specials)
    return tokenizer


def starting_with(tokenizer: Tokenizer, token: str) -> Tokenizer:
    start = [(token, tokenizer.token_to_id(token))]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{token} $A", special_tokens=start)
    return tokenizer


def llama_tokenizer(_: Path) -> PreTrainedTokenizerFast:
    specials = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    tokenizer = starting_with(byte_level(r"\p{N}{1,3}", specials, ignore_merges=True), specials[0])
    chat = template("<|start_header_id|>ROLE<|end_header_id|>\n\n", "<|eot_id|>")
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=specials[0], eos_token=specials[3], chat_template=chat
    )


def qwen_tokenizer(_: Path) -> PreTrainedTokenizerFast:
    tokenizer = byte_level(r"\p{N}", ["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    chat = template("<|im_start|>ROLE\n", "<|im_end|>\n", start="")
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=chat)


def sentence_piece(folder: Path, controls: list[str], adds_space: bool) -> Tokenizer:
    """Also writes tokenizer.model, from which the GGUF file is made."""
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TEXTS[:1] * 9, *TEXTS[2:3], TEXTS[7]]),
        model_writer=trained,
        model_type="bpe",
        vocab_size=VOCABULARY_SIZE,
        byte_fallback=True,
        character_coverage=0.98,
        control_symbols=controls,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        add_dummy_prefix=adds_space,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(trained.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    vocabulary = {pieces.id_to_piece(index): index for index in range(VOCABULARY_SIZE)}
    merges = generate_merges(vocabulary, [(piece, pieces.get_score(index)) for piece, index in vocabulary.items()])
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", *controls])
    strip = [decoders.Strip(" ", 1)] if adds_space else []
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *strip]
    )
    return starting_with(tokenizer, "<s>")


def mistral_tokenizer(folder: Path) -> PreTrainedTokenizerFast:
    tokenizer = sentence_piece(folder, ["[INST]", "[/INST]"], adds_space=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    chat = template("[INST]ROLE[/INST]", "{{ eos_token }}")
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=chat)


def gemma_tokenizer(folder: Path) -> PreTrainedTokenizerFast:
    tokenizer = sentence_piece(folder, ["<start_of_turn>", "<end_of_turn>"], adds_space=False)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    chat = template("<start_of_turn>ROLE\n", "<end_of_turn>\n")
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=chat)


SIZES = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-2,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}

# Each config is in the form that version 4 of transformers saved, which most published models have.
MODELS = {
    "llama": (
        llama_tokenizer,
        {"hidden_size": 32, "intermediate_size": 32, "tie_word_embeddings": True, "rope_theta": 500.0}
        | {"rope_scaling": {"rope_type": "llama3", **LLAMA3_ROPE}},
    ),
    "mistral": (mistral_tokenizer, {"head_dim": 6, "sliding_window": 9}),
    "qwen2": (qwen_tokenizer, {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1}),
    "qwen3": (qwen_tokenizer, {"head_dim": 8, "tie_word_embeddings": True, "sliding_window": 3, "rope_theta": 1e6}),
    "gemma3_text": (
        gemma_tokenizer,
        {"num_hidden_layers": 6, "num_key_value_heads": 1, "head_dim": 8, "query_pre_attn_scalar": 8}
        | {"sliding_window": 5, "rope_local_base_freq": 100.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
        | {"final_logit_softcapping": 4.0},
    ),
}


def write_model(model_type: str, make_tokenizer, settings: dict) -> None:
    folder = VECTORS / model_type
    folder.mkdir(parents=True)
    old_config = json.dumps({"model_type": model_type, **SIZES, **settings})
    (folder / "config.json").write_text(old_config)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), attn_implementation="eager").eval()
    for name, parameter in model.named_parameters():
        mean = 1 if "norm" in name and model_type != "gemma3_text" else 0
        # With a last norm of one sign, tied embeddings would only repeat the latest token.
        mean, deviation = (-float(mean == 0), 1) if name == "model.norm.weight" else (mean, 0.3)
        parameter.data = torch.normal(mean, deviation, parameter.shape).bfloat16()
    is_split = model_type == "mistral"
    model.save_pretrained(folder, max_shard_size="20KB" if is_split else "1GB")
    (folder / "config.json").rename(folder / "config-v5.json")
    (folder / "config.json").write_text(old_config)
    (folder / "generation_config.json").unlink()
    tokenizer = make_tokenizer(folder)
    tokenizer.save_pretrained(folder, save_jinja_files=model_type != "qwen2")
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    pre_tokenizer = {llama_tokenizer: "llama-bpe", qwen_tokenizer: "qwen2"}.get(make_tokenizer)
    write_gguf(folder, folder / "model.gguf", pre_tokenizer, split_max_tensors=12 if is_split else 0)
    write_expected(folder, model.float(), tokenizer)
    (folder / "tokenizer.model").unlink(missing_ok=True)


@torch.no_grad()
def write_expected(folder: Path, model, tokenizer: PreTrainedTokenizerFast) -> None:
    sequence = torch.randint(VOCABULARY_SIZE, (1, LENGTHS[-1]))
    np.save(folder / "logits.npy", model(sequence).logits[0, [length - 1 for length in LENGTHS]].numpy())

    chat = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=True)["input_ids"]
    replies = {
        penalty: model.generate(torch.tensor([chat]), max_new_tokens=24, do_sample=False, repetition_penalty=penalty)
        for penalty in (1.0, 1.5)
    }
    expected = {
        "sequence": sequence[0].tolist(),
        "chat": chat,
        "reply": replies[1.0][0, len(chat) :].tolist(),
        "penalizedReply": replies[1.5][0, len(chat) :].tolist(),
        "ids": [tokenizer.backend_tokenizer.encode(text).ids for text in TEXTS],
    }
    if (folder / "tokenizer.model").exists():
        pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
        expected["sentencePieceIds"] = pieces.encode(TEXTS, add_bos=True)
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")))


def write_other_splits() -> None:
    """The ids that Llama's vocabulary gives with other pre-tokenizers, and GGUF's name for each that has one."""
    words, bytes_only = pre_tokenizers.ByteLevel(False), pre_tokenizers.ByteLevel(False, use_regex=False)
    variants = [
        ("gpt-2", [words]),
        ("smollm", [pre_tokenizers.Digits(individual_digits=True), words]),
        ("tekken", [pre_tokenizers.Split(Regex(TEKKEN_WORDS), "isolated"), bytes_only]),
        (None, [pre_tokenizers.Digits(), words]),
        (None, [pre_tokenizers.Split(Regex(r"\w+"), "removed", invert=True), bytes_only]),
        (None, [pre_tokenizers.Split(" ", "merged_with_previous"), bytes_only]),
        (None, [pre_tokenizers.Metaspace("e", "never"), bytes_only]),
    ]
    tokenizer = Tokenizer.from_file(str(VECTORS / "llama" / "tokenizer.json"))
    cases = []
    for name, stages in variants:
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(stages)
        ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
        cases.append({"name": name, "pre_tokenizer": json.loads(tokenizer.to_str())["pre_tokenizer"], "ids": ids})
    (VECTORS / "llama" / "splits.json").write_text(json.dumps(cases, separators=(",", ":")))


if __name__ == "__main__":
    shutil.rmtree(VECTORS, ignore_errors=True)
    for model_type, (make_tokenizer, settings) in MODELS.items():
        write_model(model_type, make_tokenizer, settings)
    write_other_splits()
    (VECTORS / "inputs.json").write_text(json.dumps({"lengths": LENGTHS, "messages": MESSAGES, "texts": TEXTS}))
