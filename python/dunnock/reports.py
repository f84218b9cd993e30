"""What a model's methods return. Layers go by the short names that `Model.inspect` shows, and
accuracies are in percent."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Literal, TypedDict

Shape = tuple[int, ...]


@dataclass(frozen=True)
class TensorInfo:
    """A free batch size stands in `shape` as 1. If `scale` is not 0, the elements are codes for
    `scale * (code - zero_point)`."""

    name: str
    dtype: str
    shape: Shape
    scale: float
    zero_point: int


@dataclass(frozen=True)
class LayerInfo:
    """`node_name` is what the model's file calls the layer. Images are channels-last."""

    name: str
    node_name: str
    operator_name: str
    description: str
    output: TensorInfo
    macs: int
    weight_bytes: int
    is_float: bool


@dataclass(frozen=True)
class Inspection:
    """`ram_bytes` is what the host needs for one sample. `live_macs` leaves out dead channels."""

    layers: tuple[LayerInfo, ...] = field(repr=False)
    macs: int
    weight_bytes: int
    ram_bytes: int
    live_macs: int
    is_quantized: bool
    float_layers: tuple[str, ...]


@dataclass(frozen=True)
class LayerProfile:
    """`time` is microseconds on the host, and instructions on a target. `error` is the RMS error of
    the output over its RMS value, and includes the layers before. None is not measured."""

    info: LayerInfo
    time: float | None
    ram_bytes: int | None
    error: float | None


@dataclass(frozen=True)
class Profile:
    """The whole model's figures, and the page that charts its layers'. A notebook shows it."""

    layers: tuple[LayerProfile, ...] = field(repr=False)
    machine: str
    flash_bytes: int | None
    time: float | None
    ram_bytes: int
    error: float | None
    time_note: str = field(repr=False)
    error_note: str = field(repr=False)
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html)}" width="100%" height="720"></iframe>'


@dataclass(frozen=True)
class StepTime:
    """One kernel call."""

    kernel: str
    layers: tuple[str, ...]
    macs: int
    median_us: float


@dataclass(frozen=True)
class BenchReport:
    """Times are those of one run of the whole batch."""

    median_us: float
    fastest_us: float
    percentile_90_us: float
    runs: int
    batch: int
    threads: int
    isa: str
    steps: tuple[StepTime, ...] = field(repr=False)


@dataclass(frozen=True)
class Evaluation:
    """`labels` and `predictions` have an index into `classes` for each sample. `better_order` is
    empty unless that order of the classes would score far better."""

    accuracy: float
    top5_accuracy: float
    samples: int
    classes: tuple[str, ...] = field(repr=False)
    labels: tuple[int, ...] = field(repr=False)
    predictions: tuple[int, ...] = field(repr=False)
    better_order: tuple[str, ...] = field(repr=False)
    better_accuracy: float = field(repr=False)


@dataclass(frozen=True)
class QuantizeScore:
    """On samples that calibration did not see. `agreement` is the percentage of them whose top
    class is unchanged, and the signal is the original's worst output."""

    samples: int
    is_held_out: bool
    accuracy_before: float | None
    accuracy_after: float | None
    agreement: float | None
    signal_to_noise_db: float


@dataclass(frozen=True)
class WeightsOutOfRange:
    """A layer that stays float32, because `count` of its `total` weights do not fit in float16."""

    layer: str
    count: int
    total: int
    largest: float


@dataclass(frozen=True)
class SensitiveLayer:
    """What the outputs lose if only this layer is in lower precision."""

    layer: str
    name: str
    signal_to_noise_db: float


@dataclass(frozen=True)
class QuantizeReport:
    """`notes` say what was not done, and why."""

    bytes_before: int
    bytes_after: int
    is_weights_only: bool
    calibration_samples: int
    float_layers: tuple[str, ...]
    out_of_range: tuple[WeightsOutOfRange, ...]
    score: QuantizeScore | None
    sensitive_layers: tuple[SensitiveLayer, ...]
    kept_layers: tuple[str, ...]
    misses_budget: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class VerifiedOperator:
    """`guarantee` is what the result is held to."""

    layer: str
    name: str
    op: str
    shape: Shape
    guarantee: Literal["exact", "algorithm", "tolerance"]
    fused_into: str
    values_checked: int
    mismatches: int


@dataclass(frozen=True)
class Mismatch:
    """The fault may also be in a layer of `fused_with`, which ran in the same kernel call."""

    layer: str
    name: str
    op: str
    fused_with: tuple[str, ...]
    check: str
    backend: str
    input: str
    element: Shape
    expected: float
    actual: float


@dataclass(frozen=True)
class VerifyReport:
    """`message` is the first mismatch in words, or empty."""

    values_checked: int
    mismatches: int
    backends: tuple[str, ...]
    samples: int
    seed: int
    operators: tuple[VerifiedOperator, ...] = field(repr=False)
    first_mismatch: Mismatch | None = field(repr=False)
    message: str


@dataclass(frozen=True)
class LayerError:
    """Signal to noise: against the layer's real result on the same inputs, and against a run in
    which no activation is rounded."""

    layer: str
    name: str
    op: str
    own_snr_db: float
    total_snr_db: float
    clipped_share: float


@dataclass(frozen=True)
class FirmwareLayer:
    name: str
    operation: str
    shape: Shape
    macs: int
    is_float: bool
    instructions: int
    ram_bytes: int


@dataclass(frozen=True)
class FirmwareReport:
    """Only `Model.bench` counts instructions. From elsewhere, stack and flash are upper bounds."""

    ram_bytes: int
    arena_bytes: int
    stack_bytes: int
    flash_bytes: int
    least_ram_bytes: int
    fullest_layer: str
    macs: int
    instructions: int
    layers: tuple[FirmwareLayer, ...] = field(repr=False)


@dataclass(frozen=True)
class Export:
    """`name` begins the names in the C header. `files` are relative to the folder."""

    name: str
    files: tuple[Path, ...] = field(repr=False)
    report: FirmwareReport
    notes: tuple[str, ...]


class TrainingPlan(TypedDict, total=False):
    """As in a plan file: the first layer whose biases train, and for some layers the share of the
    input channels whose weights do. The last layer always trains."""

    biases_from: str | None
    weights: dict[str, float]


@dataclass(frozen=True)
class HeldOutScore:
    """A classifier has an accuracy, and any other model a mean squared error."""

    samples: int
    accuracy: float | None
    error: float | None


@dataclass(frozen=True)
class Epoch:
    number: int
    of: int
    loss: float
    score: HeldOutScore


@dataclass(frozen=True)
class CurvePoint:
    """The mean loss of the steps since the point before."""

    step: int
    rate: float
    loss: float


@dataclass(frozen=True)
class EmulatedStep:
    """The most that any step took on the emulated board."""

    instructions: int
    ram_bytes: int
    flash_bytes: int


@dataclass(frozen=True)
class TrainReport:
    """`old_before` and `old_after` are scores on the replay set. `ram_bytes` is what the target
    needs for a step."""

    job: Literal["new task", "adapt", "add classes"]
    before: HeldOutScore | None
    after: HeldOutScore
    old_before: HeldOutScore | None
    old_after: HeldOutScore | None
    plan: TrainingPlan = field(repr=False)
    trained_weights: int
    trained_biases: int
    ram_bytes: int
    rate: float
    samples: int
    is_held_out: bool
    steps: int
    was_stopped: bool
    epochs: tuple[Epoch, ...] = field(repr=False)
    curve: tuple[CurvePoint, ...] = field(repr=False)
    samples_per_second: float
    emulated: EmulatedStep | None
    weights_sha256: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TrainingRam:
    """The peak RAM of a step, with this way of saving memory and those before it."""

    saving: str
    bytes: int


@dataclass(frozen=True)
class MergeReport:
    """What a device's checkpoint held."""

    steps: int
    added_classes: int
    weights_sha256: str


#: What was found in making a model.
ModelReport = QuantizeReport | TrainReport | MergeReport
