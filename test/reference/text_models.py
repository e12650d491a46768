"""The MiniLM-L6 sentence encoder, as published: in ONNX, float and dynamically quantized, and in safetensors."""

import json
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from model_cache import Arrays, download, main, save_cases

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Hello.",
    "A cat sleeps on the warm windowsill.",
    "The kitten is napping in the sun by the window, and nobody wants to wake it.",
    "Interest rates rose for the third time this year, which made mortgages dearer and cooled the housing market "
    "in most large cities, although rents kept climbing.",
]


def encode(tokenizer: Tokenizer, sentences: list[str]) -> Arrays:
    encodings = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(each, field) for each in encodings], np.int64) for name, field in fields.items()}


def minilm(file: str, folder: Path) -> None:
    download(REPOSITORY, file, folder / "model.onnx")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        download(REPOSITORY, name, folder / name)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(128)
    cases = {"tokens128": encode(tokenizer, [" ".join(SENTENCES * 3)]), "padded": encode(tokenizer, SENTENCES)}
    cases |= {f"sentence{index}": encode(tokenizer, [sentence]) for index, sentence in enumerate(SENTENCES)}
    save_cases(folder, cases)
    (folder / "sentences.json").write_text(json.dumps(SENTENCES))


def minilm_weights(folder: Path) -> None:
    """The files that the ONNX ones were exported from."""
    for name in ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"):
        download("sentence-transformers/all-MiniLM-L6-v2", name, folder / name)


if __name__ == "__main__":
    main(
        {
            "minilm": partial(minilm, "onnx/model.onnx"),
            "minilm-int8": partial(minilm, "onnx/model_quantized.onnx"),
            "minilm-weights": minilm_weights,
        }
    )
