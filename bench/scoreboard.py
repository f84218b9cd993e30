"""Times every class of model beside the other runtimes, and holds each figure to its target."""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import avx2
import compare
import startup
import suite
from chart import chart
from peers import PEERS
from program import ROOT, SHARED, output_of
from suite import Case

PAGE = ROOT / "docs" / "benchmark.md"
RUNTIMES = ["dunnock", *PEERS.values()]
STARTED = [
    Case("varied/iris-mlp", "f32"),
    *suite.both(suite.BACKBONES[0]),
    *suite.both("mobilenet-v2"),
    *suite.both("resnet-18"),
]
THREADED = [*suite.both("resnet-18", 1.7, 1.7), Case("mlperf-tiny/kws", "int8", 1)]
STARTUP_TARGET = 2
EVAL_TARGET = 1.7

#: The time of each runtime that ran a model.
Times = dict[str, float]


def table(titles: list[str], rows: Iterable[list[str]]) -> str:
    lines = [titles, ["---", *["--:"] * (len(titles) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def judged(ratio: float, target: float) -> str:
    return f"{ratio:.2f}" if round(ratio, 2) >= target else f"**{ratio:.2f}**"


def speedup(times: Times) -> float | None:
    theirs = [time for name, time in times.items() if name != "dunnock"]
    return min(theirs) / times["dunnock"] if theirs else None


def cells_of(times: Times, target: float) -> list[str]:
    ratio = speedup(times)
    cells = [f"{times[name]:,.1f}" if name in times else "-" for name in RUNTIMES]
    return [*cells, judged(ratio, target) if ratio else "-", f"{target:g}"]


def speed_table(title: str, results: dict[Case, Times]) -> str:
    rows = [[case.network, *cells_of(times, case.target)] for case, times in results.items()]
    return table([title, *RUNTIMES, "ratio", "target"], rows)


class Scoreboard:
    """Each of its sections returns Markdown."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.program: Path = options.program
        self.speeds: dict[Case, Times] = {}
        self.refused: list[str] = []

    @contextmanager
    def noting_refusal(self, case: Case) -> Iterator[None]:
        """A model that dunnock refuses is a loss to report, and no reason to stop."""
        try:
            yield
        except SystemExit:
            self.refused.append(case.title)

    def files(self, cases: list[Case]) -> Iterator[tuple[Case, Path]]:
        cases = [case for case in cases if re.search(self.options.models, case.title)]
        suite.make_networks(cases)
        for case in cases:
            path = None
            with self.noting_refusal(case):
                path = suite.file_of(case, self.program)
            print(f"{case.title}{'' if path else ' is not here'}", file=sys.stderr)
            if path:
                yield case, path

    def speeds_in(self, is_int8: bool) -> dict[Case, Times]:
        speeds = self.speeds.items()
        return {case: times for case, times in speeds if (case.precision == "int8") == is_int8}

    def speed(self) -> str:
        for case, path in self.files(suite.CASES):
            with self.noting_refusal(case):
                row = compare.compare(self.options, path)
                self.speeds[case] = row.median_us
                sys.stderr.writelines(f"  {line}\n" for line in compare.problems(row))
        int8, floats = self.speeds_in(True), self.speeds_in(False)
        float_times = {case.source: times["dunnock"] for case, times in floats.items()}
        gains = {c.source: float_times.get(c.source, 0) / t["dunnock"] for c, t in int8.items()}
        rows = []
        for case, times in int8.items():
            gain = judged(gains[case.source], 1) if gains[case.source] else ""
            rows.append([case.network, *cells_of(times, case.target), gain])
        parts = [table(["int8", *RUNTIMES, "ratio", "target", "our float / int8"], rows)]
        ratios = [speedup(times) for case, times in int8.items() if case.source in suite.BACKBONES]
        if len(ratios) == len(suite.BACKBONES):
            mean = statistics.geometric_mean(filter(None, ratios))
            parts.append(
                f"The geometric mean of the first three is {judged(mean, suite.BACKBONES_TARGET)}, "
                f"for a target of {suite.BACKBONES_TARGET:g}.\n"
            )
        parts.append(speed_table("float", floats))
        if self.refused:
            parts.append(f"dunnock refused {', '.join(self.refused)}.\n")
        return "\n".join(parts)

    def avx2(self) -> str:
        files = dict(self.files([Case(source, "int8") for source in suite.BACKBONES]))
        if not files:
            return ""
        command = [sys.executable, compare.__file__, "--avx2", "--json", "--program", self.program]
        command += ["--rounds", self.options.rounds, "--seconds", self.options.seconds]
        rows = json.loads(output_of(*command, *files.values()))["models"]
        results = {case: row["median_us"] for case, row in zip(files, rows, strict=True)}
        note = (
            "" if avx2.can_hide_instructions() else "\nOnly OpenVINO can be held on this machine.\n"
        )
        return speed_table("int8, held to AVX2", results) + note

    def start_row(self, title: str, commands: list[startup.Command], rounds: int) -> list[str]:
        peaks = [startup.peak_mebibytes(command, self.program) for command in commands]
        row = [title]
        for ours, theirs in (startup.milliseconds(commands, self.program, rounds), peaks):
            row += [f"{ours:.1f}", f"{theirs:.1f}", judged(theirs / ours, STARTUP_TARGET)]
        return row

    def start(self) -> str:
        native, python = [], []
        for case, path in self.files(STARTED):
            sample = suite.write_samples(self.program, path, 1)
            if headers := self.options.onnxruntime_headers:
                commands = startup.native_commands(self.program, headers, path, sample)
                native.append(self.start_row(case.title, commands, self.options.rounds))
            if (self.program.parent / "python").exists():
                python.append(self.start_row(case.title, startup.python_commands(path, sample), 3))
        titles = ["dunnock, ms", "ONNX Runtime", "ratio", "dunnock, MiB", "ONNX Runtime", "ratio"]
        tables = {"first answer, native": native, "first answer, Python": python}
        parts = [table([name, *titles], rows) for name, rows in tables.items() if rows]
        if python:
            bare = startup.BARE_PYTHON
            taken = startup.milliseconds([bare], self.program, 3)[0]
            peak = startup.peak_mebibytes(bare, self.program)
            parts.append(
                f"Python and NumPy alone take {taken:.1f} ms and {peak:.1f} MiB of that.\n"
            )
        return "\n".join(parts)

    def thread_row(self, title: str, target: float, *arguments: object) -> list[str]:
        times: dict[int, list[float]] = {1: [], 2: []}
        for _ in range(self.options.rounds):
            for threads, taken in times.items():
                start = time.perf_counter()
                report = json.loads(
                    output_of(self.program, *arguments, "--threads", threads, "--json")
                )
                taken.append(report.get("median_us") or (time.perf_counter() - start) * 1e6)
        one, two = map(statistics.median, times.values())
        return [title, f"{one:,.1f}", f"{two:,.1f}", judged(one / two, target), f"{target:g}"]

    def threads(self) -> str:
        rows = [
            self.thread_row(case.title, case.target, "bench", path, "--seconds", 0.1)
            for case, path in self.files(THREADED)
        ]
        for case, path in self.files([Case(suite.BACKBONES[0], "int8")]):
            data = ["--data", SHARED / "data" / "imagenet1k.tar", "--mean", 128, "--std", 127.5]
            title = f"`eval` of {case.title} on 1,000 JPEG files, start to exit"
            rows.append(self.thread_row(title, EVAL_TARGET, "eval", path, *data))
        return table(["dunnock", "one thread", "two", "ratio", "target"], rows)

    def chart(self) -> str:
        def bars(is_int8: bool) -> list[tuple[str, float, float]]:
            ratios = {case: speedup(times) for case, times in self.speeds_in(is_int8).items()}
            return [(c.network, round(ratio, 2), c.target) for c, ratio in ratios.items() if ratio]

        title = (
            "dunnock's speed over the fastest of ONNX Runtime, OpenVINO and LiteRT, on one thread"
        )
        return chart(title, {"int8": bars(True), "float": bars(False)})


SECTIONS = ["speed", "avx2", "start", "threads"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="some of the tables")
    add("--models", default="", metavar="PATTERN", help="some of the rows, such as 'resnet.*int8'")
    add("--rounds", type=int, default=5, help="turns that each runtime takes (default: 5)")
    add("--seconds", type=float, default=0.05, help="length of a turn (default: 0.05)")
    add("--onnxruntime-headers", type=Path, metavar="FOLDER", help="with onnxruntime_cxx_api.h")
    add("--program", type=Path, default=ROOT / "build" / "dunnock", help="the dunnock to time")
    add("--prepare", action="store_true", help="only make the models, which are kept")
    add("--write", action="store_true", help=f"put the tables and the chart in docs/{PAGE.name}")
    parser.set_defaults(threads=1, avx2=False)
    options = parser.parse_args()
    if options.write and options.models:
        parser.error("--write takes whole tables, and so no --models")
    return options


def write_section(name: str, markdown: str) -> None:
    before, start, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    PAGE.write_text(before + start + markdown + rest[rest.index("<!-- end -->") :])


def main() -> None:
    options = parse_options()
    board = Scoreboard(options)
    if options.prepare:
        list(board.files(suite.CASES))
        return
    versions = ", ".join(f"{name} {number}" for name, number in compare.versions(options).items())
    for name in ["setup", *options.only]:
        markdown = (
            f"{compare.processor()};\n{versions}.\n" if name == "setup" else getattr(board, name)()
        )
        print(markdown, flush=True)
        if options.write:
            write_section(name, markdown)
    if options.write and board.speeds:
        PAGE.with_suffix(".svg").write_text(board.chart())


if __name__ == "__main__":
    main()
