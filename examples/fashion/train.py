"""Trains clothes.onnx, the demo's model. Needs `pip install torch onnxscript`."""

from pathlib import Path

import fashion_mnist
import onnx
import torch
from torch import nn

EPOCHS = 10
BATCH = 64
PEAK_RATE = 0.01


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


def separable(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(conv(inputs, inputs, 3, stride, groups=inputs), conv(inputs, outputs, 1))


def network() -> nn.Module:
    return nn.Sequential(
        conv(1, 16, 3),
        separable(16, 32, stride=2),
        separable(32, 64, stride=2),
        separable(64, 64, stride=1),
        separable(64, 128, stride=2),
        separable(128, 128, stride=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, len(fashion_mnist.CLOTHES)),
    )


def samples(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = fashion_mnist.read(split, fashion_mnist.CLOTHES)
    pixels = torch.from_numpy(images).float().unsqueeze(1)
    return (pixels - fashion_mnist.MEAN) / fashion_mnist.STD, torch.from_numpy(labels)


def fit(model: nn.Module) -> None:
    images, labels = samples("train")
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, EPOCHS * steps)
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.3f}", flush=True)


def export(model: nn.Module, example: torch.Tensor, path: Path) -> None:
    exported = torch.onnx.export(
        model,
        (example,),
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
    ).model_proto
    # The exporter's notes hold stack traces, with this machine's paths.
    graph = exported.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    onnx.save(exported, path)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = network().to(memory_format=torch.channels_last)
    fit(model)
    model = model.to(memory_format=torch.contiguous_format).eval()
    images, labels = samples("test")
    with torch.inference_mode():
        guesses = torch.cat([model(batch).argmax(1) for batch in images.split(BATCH)])
    print(f"test accuracy: {(guesses == labels).float().mean():.2%}")
    export(model, images[:2], Path(__file__).with_name("clothes.onnx"))


if __name__ == "__main__":
    main()
