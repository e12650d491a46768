"""The MiniLM-L6 sentence encoder, as published: in ONNX, float and dynamically quantized, and in safetensors."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from tokenizers import Tokenizer

from model_cache import Arrays, Recipe, build, download, main, save_cases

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
    save_sentence_cases(folder)


def random_minilm_int8(folder: Path) -> None:
    """Each matrix is drawn anew, as BERT's are before training, and then quantized over all 8 bits."""
    model = onnx.load(build("minilm", RECIPES["minilm"]) / "model.onnx")
    random = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if len(weight.dims) == 2 and weight.data_type == onnx.TensorProto.FLOAT:
            drawn = random.normal(0, 0.02, weight.dims).astype(np.float32)
            weight.CopyFrom(onnx.numpy_helper.from_array(drawn, weight.name))
    quantization.quantize_dynamic(model, folder / "model.onnx", per_channel=True)
    save_sentence_cases(folder)


def save_sentence_cases(folder: Path) -> None:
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


RECIPES: dict[str, Recipe] = {
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm-int8": partial(minilm, "onnx/model_quantized.onnx"),
    "minilm-random-int8": random_minilm_int8,
    "minilm-weights": minilm_weights,
}

if __name__ == "__main__":
    main(RECIPES)
