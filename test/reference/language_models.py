"""SmolLM2 as a folder and as GGUF files, with what transformers, the Rust tokenizer and llama.cpp make of it."""

import json
import re
from functools import partial
from pathlib import Path

from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from gguf_writer import llama_cpp, write_gguf
from model_cache import build, download, main
from multilingual_texts import TEXTS

FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
FORMATS = ["Q8_0", "Q4_0", "Q4_K_M"]
PROMPTS = [
    "Why is the sky blue? Explain it in detail.",
    "Write a Python function that sorts a list, and explain it.",
    "Tell me a long story about a lighthouse keeper.",
    "List ten large cities, with a fact about each.",
    "Write a long poem about a café by the sea 🌊, in eight stanzas.",
]

# From Debian's `fortunes`. llama.cpp cuts a text into chunks, and scores the second half of each.
REAL_TEXT = Path("/usr/share/games/fortunes/science")
CHUNKS, CHUNK_TOKENS = 8, 256


def folder_of(name: str) -> Path:
    return build(name, RECIPES[name])


def published(size: str, folder: Path) -> None:
    for name in FILES:
        download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", name, folder / name)


def gguf_files(folder: Path) -> None:
    write_gguf(folder_of("smollm2-135m"), folder / "F16.gguf", "smollm")
    for name in FORMATS:
        llama_cpp("llama-quantize", folder / "F16.gguf", folder / f"{name}.gguf", name, "1")


def replies(name: str, prompts: list[str], folder: Path) -> None:
    """Greedy tokens in float32, and the ids of texts in several scripts."""
    source = folder_of(name)
    model = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    tokenizer = PreTrainedTokenizerFast.from_pretrained(source)
    chats = []
    for content in prompts:
        messages = [{"role": "user", "content": content}]
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        prompt = inputs["input_ids"][0].tolist()
        reply = model.generate(**inputs, max_new_tokens=64, do_sample=False)[0, len(prompt) :].tolist()
        chats.append({"messages": messages, "prompt": prompt, "reply": reply, "text": tokenizer.decode(reply)})
    texts = [{"text": text, "ids": tokenizer.backend_tokenizer.encode(text).ids} for text in TEXTS]
    (folder / "expected.json").write_text(json.dumps({"chats": chats, "texts": texts}))


def perplexities(folder: Path) -> None:
    text = folder / "text.txt"
    text.write_text(REAL_TEXT.read_text().replace("\n%\n", "\n\n")[:20_000])
    figures = {}
    for name in FORMATS:
        options = ["-c", str(CHUNK_TOKENS), "--chunks", str(CHUNKS), "-t", "1", "--no-escape", "--no-warmup"]
        printed = llama_cpp(
            "llama-perplexity", "-m", folder_of("smollm2-135m-gguf") / f"{name}.gguf", "-f", text, *options
        )
        figures[name] = float(re.search(r"PPL = ([\d.]+)", printed)[1])
    expected = {"chunks": CHUNKS, "chunkTokens": CHUNK_TOKENS, "perplexities": figures}
    (folder / "expected.json").write_text(json.dumps(expected))


RECIPES = {
    "smollm2-135m": partial(published, "135M"),
    "smollm2-360m": partial(published, "360M"),
    "smollm2-135m-gguf": gguf_files,
    "smollm2-135m-replies": partial(replies, "smollm2-135m", PROMPTS),
    "smollm2-360m-replies": partial(replies, "smollm2-360m", PROMPTS[:1]),
    "smollm2-135m-perplexity": perplexities,
}

if __name__ == "__main__":
    main(RECIPES)
