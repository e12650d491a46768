"""PyTorch's weights after each of two stretches of training, for the CNN of examples/train-cnn.ts."""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn

from model_cache import main, save_manifest

DATA = Path(__file__).parents[2] / "examples/data/fashion-mnist"
BATCH_SIZE = 64
STEPS = {"first": range(10), "resumed": range(10, 12)}


def read_idx(name: str, rank: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=4 + 4 * rank)


def fashion_cnn_steps(folder: Path) -> None:
    pixels = read_idx("train-images-idx3-ubyte.gz", 3).reshape(-1, 1, 28, 28)
    labels = read_idx("train-labels-idx1-ubyte.gz", 1).astype(np.int64)
    torch.manual_seed(0)
    net = nn.Sequential(
        *[nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)],
        *[nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)],
    )
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)

    def weights():
        return {name: tensor.numpy().copy() for name, tensor in net.state_dict().items()}

    def batches(steps: range):
        chosen = slice(steps.start * BATCH_SIZE, steps.stop * BATCH_SIZE)
        return {"pixels": pixels[chosen].copy(), "labels": labels[chosen]}

    def train(inputs):
        given = (torch.from_numpy(inputs[name]).split(BATCH_SIZE) for name in ("pixels", "labels"))
        for images, classes in zip(*given, strict=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(images / 255), classes).backward()
            optimizer.step()
        return weights()

    cases = {"first": batches(STEPS["first"]) | weights(), "resumed": batches(STEPS["resumed"])}
    save_manifest(folder, cases, train)


if __name__ == "__main__":
    main({"fashion-cnn-steps": fashion_cnn_steps})
