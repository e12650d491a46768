"""PyTorch's gradients for the pretrained ResNet-18, in eval mode, of the cross entropy on one photograph."""

from pathlib import Path

import timm
import torch

from model_cache import main, save_manifest
from vision_models import photographs


def resnet18_gradients(folder: Path) -> None:
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()

    def gradients(inputs):
        pixels = torch.from_numpy(inputs["pixels"]).requires_grad_()
        torch.nn.functional.cross_entropy(network(pixels), torch.from_numpy(inputs["labels"])).backward()
        # The exporter folds batch norm into the convolutions, which scales their weights and so their gradients.
        norm = network.bn1
        scale = (norm.weight / (norm.running_var + norm.eps).sqrt()).detach()[:, None, None, None]
        found = {
            "pixels": pixels.grad,
            "conv1.weight": network.conv1.weight.grad / scale,
            "fc.weight": network.fc.weight.grad,
        }
        return {name: gradient.numpy() for name, gradient in found.items()}

    save_manifest(folder, {"photo": {"pixels": photographs()[0], "labels": torch.tensor([7]).numpy()}}, gradients)


if __name__ == "__main__":
    main({"resnet18-gradients": resnet18_gradients})
