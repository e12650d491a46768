"""The benchmark's native ceilings. bench/hosts/process.js calls `Runner` line by line."""

import itertools
import json
import os
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

from model_cache import MODELS, load_arrays

BATCH_SIZE = 64


def model_task(workload: dict, threads: int) -> Callable:
    """The answer goes unchecked, since this engine's answer is the one that the others are held to."""
    folder = MODELS / workload["name"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    inputs = json.loads((folder / "manifest.json").read_text())["cases"][workload["caseName"]]["inputs"]
    feeds = load_arrays(folder, inputs)
    return lambda: session.run(None, feeds)


def gpt_learner(config: dict) -> tuple:
    """bench/engines/gpt.js in PyTorch, its optimizer, and its batches."""
    import torch
    from torch import nn

    width, vocabulary, length, dropout = (config[key] for key in ("width", "vocabulary", "length", "dropout"))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
            widening = [nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU()]
            self.mlp = nn.Sequential(*widening, nn.Linear(4 * width, width), nn.Dropout(dropout))

        def forward(self, x):
            parts = (part.unflatten(2, (config["heads"], -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2))
            heads = nn.functional.scaled_dot_product_attention(*parts, is_causal=True, dropout_p=dropout)
            attended = x + self.merge(heads.transpose(1, 2).flatten(2))
            return attended + self.mlp(attended)

    class Gpt(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.positions = nn.Embedding(length, width)
            blocks = [Block() for _ in range(config["layers"])]
            self.body = nn.Sequential(nn.Dropout(dropout), *blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary))

        def forward(self, ids):
            return self.body(self.tokens(ids) + self.positions(torch.arange(length))).flatten(0, 1)

    network = Gpt()
    tokens = torch.arange(config["sequences"] * length) % vocabulary
    batch = tokens.reshape(-1, length), (tokens + 1) % vocabulary
    return network, torch.optim.AdamW(network.parameters(), lr=1e-3), [batch]


def image_learner(name: str) -> tuple:
    import torch
    from torch import nn

    from fashion_sample import TARGET, read_idx

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 5), nn.ReLU(), nn.MaxPool2d(2)]

    def head(inputs: int, hidden: int) -> list[nn.Module]:
        return [nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 10)]

    if name == "cnn":
        network = nn.Sequential(*stage(1, 20), *stage(20, 50), *head(800, 500))
        optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    else:
        network = nn.Sequential(*head(784, 256))
        optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    images = torch.tensor(read_idx(TARGET / "train-images-idx3-ubyte.gz")).unsqueeze(1) / 255
    labels = torch.tensor(read_idx(TARGET / "train-labels-idx1-ubyte.gz")).long()
    return network, optimizer, zip(images.split(BATCH_SIZE)[:-1], labels.split(BATCH_SIZE)[:-1], strict=True)


def training_task(workload: dict, threads: int) -> Callable:
    import torch

    torch.set_num_threads(threads)
    network, optimizer, epoch = (
        gpt_learner(workload["gpt"]) if "gpt" in workload else image_learner(workload["network"])
    )
    batches = itertools.cycle(epoch)

    def step() -> float:
        x, y = next(batches)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def operation_task(workload: dict, threads: int) -> Callable:
    threadpool_limits(threads)
    random = np.random.default_rng(0)
    operands = [random.uniform(-0.25, 0.75, shape).astype(workload["dtype"]) for shape in workload["shapes"]]
    if workload["name"] == "fft":
        signals = operands[0][..., 0] + 1j * operands[0][..., 1]
        return lambda: np.fft.fft(signals)
    function = getattr(np.linalg, workload["name"])
    return lambda: function(*operands)


class Runner:
    """The same calls as bench/runner/index.js."""

    def choose(self, settings: dict) -> None:
        self.threads = settings["threads"]

    def prepare(self, workload: dict) -> None:
        tasks = {"model": model_task, "training": training_task, "operation": operation_task}
        self.task = tasks[workload["kind"]](workload, self.threads)

    def sample(self, limits: dict) -> list[float]:
        samples = []
        while len(samples) < limits["iterations"] or sum(samples) < limits["time"]:
            start = time.perf_counter()
            self.task()
            samples.append(1000 * (time.perf_counter() - start))
        return samples

    def release(self, _) -> None:
        del self.task


if __name__ == "__main__":
    runner = Runner()
    with os.fdopen(3, "w") as replies:
        for request in map(json.loads, sys.stdin):
            result = getattr(runner, request["method"])(request.get("argument"))
            print(json.dumps({"result": result}), file=replies, flush=True)
