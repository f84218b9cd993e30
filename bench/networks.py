"""Writes common networks with seeded random weights as ONNX: `networks.py FOLDER NAME...`."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models


def mlp(inputs: int, hidden: int, outputs: int) -> Any:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def odd_cnn() -> Any:
    """No count of channels is a multiple of 4."""

    def block(inputs: int, outputs: int, size: int, stride: int, groups: int = 1) -> list[Any]:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU()]

    layers = block(3, 13, 3, 2)
    for inputs, outputs, size, stride in [(13, 27, 3, 1), (27, 45, 5, 2), (45, 91, 3, 2)]:
        layers += block(inputs, inputs, size, stride, inputs) + block(inputs, outputs, 1, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(91, 7))


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer(40, 128, batch_first=True)
        self.classifier = nn.Linear(128, 12)

    def forward(self, sequence: Any) -> Any:
        return self.classifier(self.layer(sequence)[0][:, -1])


def small_vit() -> Any:
    network = models.VisionTransformer(224, 16, 4, 3, hidden_dim=192, mlp_dim=768)
    # It starts at zero, and then every runtime would agree.
    nn.init.normal_(network.heads.head.weight, std=0.02)
    return network


PHOTO = (1, 3, 224, 224)
NETWORKS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "mobilenet-v2": (models.mobilenet_v2, PHOTO),
    "mobilenet-v3-small": (models.mobilenet_v3_small, (1, 3, 128, 128)),
    "efficientnet-b0": (models.efficientnet_b0, PHOTO),
    "resnet-18": (models.resnet18, PHOTO),
    "shufflenet-v2": (models.shufflenet_v2_x1_0, PHOTO),
    "squeezenet": (models.squeezenet1_1, PHOTO),
    "odd-cnn": (odd_cnn, (1, 3, 75, 101)),
    "vit": (small_vit, PHOTO),
    "lstm": (lambda: Recurrent(nn.LSTM), (1, 49, 40)),
    "gru": (lambda: Recurrent(nn.GRU), (1, 49, 40)),
    "mlp": (lambda: mlp(512, 1024, 10), (1, 512)),
    "mlp-batch-256": (lambda: mlp(256, 1024, 256), (256, 256)),
}


def write(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    make, shape = NETWORKS[name]
    network = make()
    # With the statistics of one batch, the signal neither dies nor explodes on its way.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    samples = torch.rand(max(4, shape[0]), *shape[1:]) * 2 - 1
    with torch.no_grad():
        network.train()(samples)
    path = folder / f"{name}.f32.onnx"
    torch.onnx.export(network.eval(), (samples[: shape[0]],), path, dynamo=False, opset_version=20)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in sys.argv[2:]:
        write(each, Path(sys.argv[1]))
