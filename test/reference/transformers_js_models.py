"""Models of the other scripts, in the folder layout that transformers.js reads."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import transformers

import dynamic_models
import task_models
import text_models
from model_cache import Recipe, build, download, main


def arrange(repository: str, name: str, recipe: Recipe, folder: Path) -> None:
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").hardlink_to(build(name, recipe) / "model.onnx")
    transformers.AutoConfig.from_pretrained(repository).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(repository).save_pretrained(folder)


def kokoro(folder: Path) -> None:
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").hardlink_to(build("kokoro", task_models.kokoro) / "model.onnx")
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        download(task_models.KOKORO, file, folder / file)


def smollm2(folder: Path) -> None:
    source = build("smollm2-int4", dynamic_models.smollm2_int4)
    (folder / "onnx").mkdir()
    for file in ("model.onnx", "model.onnx.data"):
        (folder / "onnx" / file).hardlink_to(source / file)
    shutil.copyfile(source / "tokenizer.json", folder / "tokenizer.json")
    for file in ("config.json", "tokenizer_config.json"):
        download(dynamic_models.SMOLLM2, file, folder / file)


def whisper(folder: Path) -> None:
    """The 8-bit files, which transformers.js takes by default in a page, and a spoken sentence as bare floats."""
    (folder / "onnx").mkdir()
    settings = ["config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config"]
    networks = ["encoder_model", "decoder_model_merged"]
    for file in [f"{name}.json" for name in settings] + [f"onnx/{name}_quantized.onnx" for name in networks]:
        download("Xenova/whisper-tiny", file, folder / file)
    task_models.speech().astype(np.float32).tofile(folder / "speech.bin")


if __name__ == "__main__":
    minilm = partial(text_models.minilm, "onnx/model.onnx")
    sentiment = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    main(
        {
            "transformers-js-minilm": partial(arrange, text_models.REPOSITORY, "minilm", minilm),
            "transformers-js-distilbert": partial(arrange, sentiment, "distilbert", task_models.distilbert),
            "transformers-js-kokoro": kokoro,
            "transformers-js-smollm2": smollm2,
            "transformers-js-whisper": whisper,
        }
    )
