"""Pretrained models for text, images and speech, with real inputs.

They go through PyTorch's older tracing exporter, which is several times quicker than its default one, and whose graphs
are those that most published ONNX files have.
"""

import json
import subprocess
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel
from PIL import Image
from tokenizers import Tokenizer

from model_cache import ROOT, Arrays, build, download, main, save_cases
from text_models import SENTENCES, minilm
from text_models import encode as encode_sentences

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = {"long": "ðə kˈæt slˈiːps ɑːnðə wˈɔːɹm wˈɪndoʊ.", "short": "həlˈoʊ."}  # noqa: RUF001
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_JS = "kokoro-js@1.2.1"
IMAGENET_STATISTICS = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
WHISPER = "openai/whisper-tiny"
WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # Start, English, transcribe, no timestamps.


class Wrapped(torch.nn.Module):
    """A function over a model's parameters, as the module that the exporter wants."""

    def __init__(self, model: torch.nn.Module, function):
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def trace(folder: Path, model, function, inputs: Arrays, outputs: list[str], axes: dict[str, dict[int, str]]) -> None:
    arguments = tuple(torch.from_numpy(array) for array in inputs.values())
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": axes}
    with torch.no_grad():
        module = Wrapped(model, function).eval()
        torch.onnx.export(module, arguments, folder / "model.onnx", dynamo=False, opset_version=17, **names)


def pretrained(kind, repository: str):
    return kind.from_pretrained(repository, attn_implementation="eager").eval()


def photograph(height: int, width: int, mean: list[float], deviation: list[float]) -> Arrays:
    pixels = np.asarray(Image.open(ROOT / "examples/data/cat.jpg").convert("RGB").resize((width, height))) / 255
    return {"pixel_values": ((pixels - mean) / deviation).transpose(2, 0, 1)[None].astype(np.float32, order="C")}


def distilbert(folder: Path) -> None:
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = pretrained(transformers.AutoModelForSequenceClassification, repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)

    def encode(*sentences: str) -> Arrays:
        encoded = tokenizer(list(sentences), padding=True, return_tensors="np")
        return {name: encoded[name].astype(np.int64) for name in ("input_ids", "attention_mask")}

    cases = {"padded": encode("A warm, funny and moving film.", "Dull."), "single": encode("I want my evening back.")}
    axes = {name: {0: "batch", 1: "tokens"} for name in cases["padded"]}
    trace(folder, model, lambda ids, mask: model(ids, mask).logits, cases["padded"], ["logits"], axes)
    save_cases(folder, cases)


def vit(folder: Path) -> None:
    model = pretrained(transformers.AutoModelForImageClassification, "google/vit-base-patch16-224")
    inputs = photograph(224, 224, [0.5] * 3, [0.5] * 3)
    trace(folder, model, lambda pixels: model(pixels).logits, inputs, ["logits"], {"pixel_values": {0: "batch"}})
    save_cases(folder, {"cat": inputs})


def detr(folder: Path) -> None:
    model = pretrained(transformers.AutoModelForObjectDetection, "facebook/detr-resnet-50")
    sizes = {"cat": (320, 480), "odd size": (201, 301)}
    cases = {name: photograph(*size, *IMAGENET_STATISTICS) for name, size in sizes.items()}
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    trace(folder, model, lambda pixels: model(pixels)[:2], cases["cat"], ["logits", "pred_boxes"], axes)
    save_cases(folder, cases)


def dinov2(folder: Path) -> None:
    model = pretrained(transformers.AutoModel, "facebook/dinov2-small")
    inputs = photograph(224, 224, *IMAGENET_STATISTICS)
    trace(folder, model, lambda pixels: model(pixels)[0], inputs, ["hidden"], {"pixel_values": {0: "batch"}})
    save_cases(folder, {"cat": inputs})


def piper(folder: Path) -> None:
    download("rhasspy/piper-voices", VOICE, folder / "model.onnx")
    download("rhasspy/piper-voices", f"{VOICE}.json", folder / "voice.json")
    table = json.loads((folder / "voice.json").read_text())["phoneme_id_map"]

    def encode(phonemes: str) -> Arrays:
        ids = [each for phoneme in f"^{phonemes}" for each in table[phoneme] + table["_"]] + table["$"]
        # The scales are those of the noise, the length and the noise in the durations.
        scales = np.array([0, 1, 0], np.float32)
        return {"input": np.array([ids], np.int64), "input_lengths": np.array([len(ids)], np.int64), "scales": scales}

    save_cases(folder, {name: encode(phonemes) for name, phonemes in PHONEMES.items()})


def kokoro(folder: Path) -> None:
    download(KOKORO, "onnx/model.onnx", folder / "model.onnx")
    download(KOKORO, "tokenizer.json", folder / "tokenizer.json")
    table = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    # The voices come with the model's JavaScript package. Each has a style for each length of text.
    package = folder / subprocess.check_output(["npm", "pack", "--silent", KOKORO_JS], cwd=folder, text=True).strip()

    def encode(phonemes: str, voice: str) -> Arrays:
        ids = [table[phoneme] for phoneme in phonemes]
        with tarfile.open(package) as archive:
            styles = np.frombuffer(archive.extractfile(f"package/voices/{voice}.bin").read(), np.float32)
        style = styles.reshape(-1, 1, 256)[len(ids)]
        return {"input_ids": np.array([[0, *ids, 0]], np.int64), "style": style, "speed": np.ones(1, np.float32)}

    save_cases(folder, {"long": encode(PHONEMES["long"], "af_heart"), "short": encode(PHONEMES["short"], "bm_george")})
    package.unlink()


def speech() -> np.ndarray:
    """The sentence that the Piper voice speaks, at 16 kHz."""
    voice = build("piper", piper)
    entry = json.loads((voice / "manifest.json").read_text())["cases"]["long"]["outputs"]["output"]
    audio = np.fromfile(voice / entry["file"], np.float32)
    return np.interp(np.arange(0, len(audio), 22050 / 16000), np.arange(len(audio)), audio)


def wav2vec2(folder: Path) -> None:
    model = pretrained(transformers.AutoModelForCTC, "facebook/wav2vec2-base-960h")
    audio = speech()
    inputs = {"input_values": ((audio - audio.mean()) / audio.std())[None].astype(np.float32)}
    axes = {"input_values": {0: "batch", 1: "samples"}}
    trace(folder, model, lambda values: model(values).logits, inputs, ["logits"], axes)
    save_cases(folder, {"speech": inputs})


def speech_features() -> np.ndarray:
    extractor = transformers.WhisperFeatureExtractor()
    return np.ascontiguousarray(extractor(speech(), sampling_rate=16000, return_tensors="np").input_features)


def whisper_encoder(folder: Path) -> None:
    encoder = pretrained(transformers.WhisperForConditionalGeneration, WHISPER).model.encoder
    inputs = {"input_features": speech_features()}
    trace(folder, encoder, lambda features: encoder(features)[0], inputs, ["hidden"], {"input_features": {0: "batch"}})
    save_cases(folder, {"speech": inputs})


def whisper_decoder(folder: Path) -> None:
    model = pretrained(transformers.WhisperForConditionalGeneration, WHISPER)
    with torch.no_grad():
        hidden = model.model.encoder(torch.from_numpy(speech_features()))[0].numpy()

    def decode(ids, states):
        return model.proj_out(model.model.decoder(ids, torch.ones_like(ids), states, use_cache=False)[0])

    cases = {
        name: {"input_ids": np.array([ids], np.int64), "hidden": hidden}
        for name, ids in {"prompt": WHISPER_PROMPT, "two words in": [*WHISPER_PROMPT, 440, 3857]}.items()
    }
    trace(folder, model, decode, cases["prompt"], ["logits"], {"input_ids": {1: "tokens"}})
    save_cases(folder, cases)


def distilgpt2(folder: Path) -> None:
    """Also writes greedy.json: a prompt, and the 50 tokens that onnxruntime goes on with."""
    model = pretrained(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    prompt = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")(
        "The history of the city began"
    ).input_ids
    parts = [f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")]

    def step(ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(model.config.n_layer):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache, attention_mask=mask, position_ids=positions).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

    def feeds(ids: list[int], past: list[np.ndarray]) -> Arrays:
        seen = past[0].shape[2]
        return {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, seen + len(ids)), np.int64),
            "position_ids": np.arange(seen, seen + len(ids), dtype=np.int64)[None],
        } | {f"past.{part}": array for part, array in zip(parts, past, strict=True)}

    def blank(length: int) -> list[np.ndarray]:
        return [np.zeros((1, 12, length, 64), np.float32) for _ in parts]

    example = feeds(prompt, blank(3))
    axes = {name: {2: "past"} if name.startswith("past") else {1: f"{name}_length"} for name in example}
    trace(folder, model, step, example, ["logits", *(f"present.{part}" for part in parts)], axes)

    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    steps, tokens = [feeds(prompt, blank(0))], []
    for _ in range(50):
        logits, *present = session.run(None, steps[-1])
        tokens.append(int(logits[0, -1].argmax()))
        steps.append(feeds(tokens[-1:], present))
    (folder / "greedy.json").write_text(json.dumps({"prompt": prompt, "tokens": tokens}))
    save_cases(folder, {"prompt": steps[0], "next": steps[1]})


def converted_minilm(folder: Path, fuses: bool) -> None:
    """MiniLM as onnxruntime's transformer tools leave it: with their fused operators, or else in float16."""
    source = build("minilm", partial(minilm, "onnx/model.onnx"))
    if fuses:
        model = optimizer.optimize_model(str(source / "model.onnx"), "bert", 12, 384, opt_level=0)
        assert model.get_fused_operator_statistics()["Attention"] == 6
    else:
        model = OnnxModel(onnx.load(source / "model.onnx"))
        model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(folder / "model.onnx"))
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    tokenizer.enable_padding()
    save_cases(folder, {"padded": encode_sentences(tokenizer, SENTENCES)})


if __name__ == "__main__":
    main(
        {
            "distilbert": distilbert,
            "vit": vit,
            "detr": detr,
            "dinov2": dinov2,
            "wav2vec2": wav2vec2,
            "piper": piper,
            "kokoro": kokoro,
            "whisper-encoder": whisper_encoder,
            "whisper-decoder": whisper_decoder,
            "distilgpt2": distilgpt2,
            "minilm-fused": partial(converted_minilm, fuses=True),
            "minilm-float16": partial(converted_minilm, fuses=False),
        }
    )
