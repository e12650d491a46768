"""Writes examples/data/fashion-mnist: a sample of the data set, and a small CNN trained on its whole training set.

Usage: fashion_sample.py FOLDER, where FOLDER holds the data set's four .gz files.
"""

import gzip
import struct
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from model_cache import ROOT, export

TARGET = ROOT / "examples/data/fashion-mnist"
SAMPLE_SIZES = {"train": 3000, "t10k": 1000}
EPOCHS = 4


def read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    rank = content[3]
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(struct.unpack_from(f">{rank}I", content, 4))


def write_idx(path: Path, array: np.ndarray) -> None:
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def sample_and_load(source: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    files = [f"{split}-images-idx3-ubyte.gz", f"{split}-labels-idx1-ubyte.gz"]
    images, labels = arrays = [read_idx(source / file) for file in files]
    for file, array in zip(files, arrays, strict=True):
        write_idx(TARGET / file, array[: SAMPLE_SIZES[split]])
    return torch.tensor(images).unsqueeze(1) / 255, torch.tensor(labels).long()


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, epochs=EPOCHS, steps_per_epoch=len(images) // 100)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(100):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return network


if __name__ == "__main__":
    torch.manual_seed(0)
    network = train(*sample_and_load(Path(sys.argv[1]), "train"))
    images, labels = sample_and_load(Path(sys.argv[1]), "t10k")
    batch = ({0: torch.export.Dim("batch")},)
    export(TARGET, network, {"images": images[:2].numpy()}, ["logits"], dynamic_shapes=batch, external_data=False)
    correct = (network(images).argmax(1) == labels).float()
    print(f"accuracy: {correct.mean():.2%}, and {correct[: SAMPLE_SIZES['t10k']].mean():.2%} on the sample")
