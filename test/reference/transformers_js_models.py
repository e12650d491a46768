"""Models of the other scripts, in the folder layout that transformers.js reads."""

from functools import partial
from pathlib import Path

import transformers

import task_models
import text_models
from model_cache import Recipe, build, main


def arrange(repository: str, name: str, recipe: Recipe, folder: Path) -> None:
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").hardlink_to(build(name, recipe) / "model.onnx")
    transformers.AutoConfig.from_pretrained(repository).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(repository).save_pretrained(folder)


if __name__ == "__main__":
    minilm = partial(text_models.minilm, "onnx/model.onnx")
    sentiment = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    main(
        {
            "transformers-js-minilm": partial(arrange, text_models.REPOSITORY, "minilm", minilm),
            "transformers-js-distilbert": partial(arrange, sentiment, "distilbert", task_models.distilbert),
        }
    )
