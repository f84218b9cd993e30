"""Measures `dunnock train`. Arguments that are not listed here go to that command.

speed     times a step beside PyTorch's for the same layers, on one thread
accuracy  scores a run beside one without QAS and one that trains only the last layer
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BATCHES = (1, 4, 8, 16, 32, 64)


def dunnock(options: argparse.Namespace, *arguments: object) -> dict[str, Any]:
    command = [options.program, *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return dict(json.loads(result.stdout))


def speed(options: argparse.Namespace, train: list[object], output: Path) -> None:
    from torch_step import TorchStep, version

    def our_step() -> dict[str, Any]:
        return dunnock(options, *train, *options.selection, "--steps", 1000, "--rate", 1e-3)

    plan = our_step()["plan"]
    layers = [row for row in dunnock(options, "inspect", output)["layers"] if row["macs"] > 0]
    index = {row[key]: i for key in ("name", "node") for i, row in enumerate(layers)}
    peer = TorchStep(
        output,
        biases_from=index.get(plan["biases_from"], len(layers)),
        weights={index[name] for name in plan["weights"]},
    )
    ours: list[float] = []
    theirs: dict[int, list[float]] = {batch: [] for batch in BATCHES}
    for _ in range(options.rounds):
        ours.append(1e6 / our_step()["samples_per_second"])
        for batch in BATCHES:
            theirs[batch].append(peer.microseconds(batch) / batch)

    best = min(BATCHES, key=lambda batch: min(theirs[batch]))
    print("| | us a sample | samples a second | dunnock is |\n|---|--:|--:|--:|")
    rows = [(f"PyTorch {version()}, batch {batch}", min(theirs[batch])) for batch in (1, best)]
    for name, time in [("dunnock", min(ours)), *rows]:
        print(f"| {name} | {time:,.0f} | {1e6 / time:,.0f} | {time / min(ours):.1f}x |")


def accuracy(options: argparse.Namespace, train: list[object], output: Path) -> None:
    last_layer = output.with_name("last-layer.json")
    last_layer.write_text("{}")
    runs = {
        "as given": options.selection,
        "without QAS": [*options.selection, "--no-qas"],
        "last layer only": ["--plan", last_layer],
    }
    print("| run | accuracy | each seed |\n|---|--:|---|")
    for name, flags in runs.items():
        scores = [
            dunnock(options, *train, *flags, "--seed", seed)["accuracy"]
            for seed in range(options.seeds)
        ]
        each = ", ".join(f"{score:.1f}" for score in scores)
        print(f"| {name} | {statistics.mean(scores):.1f}% | {each} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("measure", choices=["speed", "accuracy"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--plan", type=Path)
    parser.add_argument("--ram")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3, help="the best of them counts")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "dunnock")
    options, flags = parser.parse_known_args()
    given = {"--plan": options.plan, "--ram": options.ram}
    options.selection = [word for pair in given.items() if pair[1] for word in pair]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "trained.onnx")
        measure = speed if options.measure == "speed" else accuracy
        measure(options, ["train", options.model, *flags, "-o", output], output)


if __name__ == "__main__":
    main()
