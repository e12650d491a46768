"""SmolLM2 as a folder and as GGUF files."""

from functools import partial
from pathlib import Path

from gguf_writer import llama_cpp, write_gguf
from model_cache import build, download, main

FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
FORMATS = ["Q8_0", "Q4_0", "Q4_K_M"]


def published(size: str, folder: Path) -> None:
    for name in FILES:
        download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", name, folder / name)


def gguf_files(folder: Path) -> None:
    write_gguf(build("smollm2-135m", RECIPES["smollm2-135m"]), folder / "F16.gguf", "smollm")
    for name in FORMATS:
        llama_cpp("llama-quantize", folder / "F16.gguf", folder / f"{name}.gguf", name, "1")


RECIPES = {
    "smollm2-135m": partial(published, "135M"),
    "smollm2-360m": partial(published, "360M"),
    "smollm2-135m-gguf": gguf_files,
}

if __name__ == "__main__":
    main(RECIPES)
