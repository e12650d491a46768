"""Six architectures, with random weights, that the benchmark runs and that no kernel was tuned on."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from model_cache import export, main, save_cases
from vision_models import export_for_photographs, settle, untrained


def double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(nn.Module):
    """One level of a U-Net, holding the levels below it."""

    def __init__(self, inputs: int, width: int, depth: int):
        super().__init__()
        self.down = double_conv(inputs, width)
        below = UNet(width, 2 * width, depth - 1) if depth > 1 else double_conv(width, 2 * width)
        self.below = nn.Sequential(nn.MaxPool2d(2), below, nn.ConvTranspose2d(2 * width, width, 2, stride=2))
        self.up = double_conv(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.below(skip)], 1))


class Tagger(nn.Module):
    def __init__(self, recurrent: type[nn.RNNBase]):
        super().__init__()
        self.recurrent = recurrent(128, 256, num_layers=2, bidirectional=True)
        self.head = nn.Linear(512, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.recurrent(x)[0])


def export_on_noise(folder: Path, network: nn.Module, shape: tuple[int, ...]) -> None:
    inputs = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    export(folder, network, inputs, ["y"])
    save_cases(folder, {"noise": inputs})


def unet(folder: Path) -> None:
    torch.manual_seed(0)
    export_for_photographs(folder, settle(nn.Sequential(UNet(3, 16, 4), nn.Conv2d(16, 2, 1))), "masks")


def whisper_encoder(folder: Path) -> None:
    from transformers import WhisperConfig, WhisperModel

    torch.manual_seed(0)
    export_on_noise(folder, WhisperModel(WhisperConfig()).encoder, (1, 80, 3000))  # The defaults are whisper-tiny's.


def tagger(recurrent: type[nn.RNNBase], folder: Path) -> None:
    torch.manual_seed(0)
    export_on_noise(folder, Tagger(recurrent), (100, 1, 128))


if __name__ == "__main__":
    main(
        {
            "untuned-efficientnet": partial(untrained, "efficientnet_b0"),
            "untuned-unet": unet,
            "untuned-vit": partial(untrained, "vit_small_patch16_224"),
            "untuned-whisper": whisper_encoder,
            "untuned-lstm": partial(tagger, nn.LSTM),
            "untuned-gru": partial(tagger, nn.GRU),
        }
    )
