"""ONNX Runtime, OpenVINO and LiteRT, in each setting that may be their fastest.

Every setting has static shapes, and inputs and outputs that stay in place, so no copy is timed.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

# Both runtimes report their use over the network unless stopped before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import numpy as np
import onnx
import onnxruntime
import openvino
from ai_edge_litert.interpreter import Interpreter
from onnx_forms import Array, constants_of, flip_sign_bit, with_uint8_activations
from onnx_to_tflite import CHANNELS_FIRST, CHANNELS_LAST, onnx_to_tflite

# By the names of their packages on PyPI.
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ai-edge-litert": "LiteRT"}

Tensors = dict[str, Array]


@dataclass
class Job:
    """One model and its input. `tflite` is the user's file, if that was a TFLite file."""

    onnx: onnx.ModelProto
    tflite: Path | None
    inputs: Tensors
    threads: int

    @property
    def is_quantized(self) -> bool:
        constants = constants_of(self.onnx.graph).values()
        return any(values.dtype in (np.int8, np.uint8) for values in constants)


@dataclass
class Ready:
    """A loaded model that has run once."""

    outputs: Tensors
    # Runs it again, and returns the microseconds taken.
    run: Callable[[], float]
    # Arrays that the runtime points into without holding on to them.
    borrowed: object = None


def clocked(call: Callable[[], object]) -> Callable[[], float]:
    def run() -> float:
        start = time.perf_counter_ns()
        call()
        return (time.perf_counter_ns() - start) / 1e3

    return run


def load_onnxruntime(job: Job, model: onnx.ModelProto, inputs: Tensors, keep_int8: bool) -> Ready:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.qdqisint8allowed", str(int(keep_int8)))
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, inputs), strict=True))
    binding = session.io_binding()
    for name, values in inputs.items():
        binding.bind_cpu_input(name, values)
    for name, values in outputs.items():
        binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(values))
    return Ready(outputs, clocked(partial(session.run_with_iobinding, binding)), (inputs, outputs))


def load_onnxruntime_uint8(job: Job) -> Ready:
    inputs = {
        name: flip_sign_bit(values) if values.dtype == np.int8 else values
        for name, values in job.inputs.items()
    }
    ready = load_onnxruntime(job, with_uint8_activations(job.onnx), inputs, keep_int8=False)
    outputs = dict(ready.outputs)
    for value in job.onnx.graph.output:
        if value.type.tensor_type.elem_type == onnx.TensorProto.INT8:
            outputs[value.name] = flip_sign_bit(outputs[value.name])
    return replace(ready, outputs=outputs)


def load_openvino(job: Job, source: Path | bytes) -> Ready:
    core = openvino.Core()
    model = core.read_model(source)
    model.reshape({name: list(values.shape) for name, values in job.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        # Its default on recent processors is bf16, which is another job.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    results = request.infer(job.inputs)

    def run() -> float:
        request.infer(share_outputs=True)
        # Its own clock leaves out the Python wrapper, which takes several microseconds.
        return float(request.latency) * 1e3

    return Ready({name: values for port, values in results.items() for name in port.names}, run)


def load_litert(job: Job) -> Ready:
    def reorder(values: Array, axes: tuple[int, ...]) -> Array:
        return values.transpose(axes) if values.ndim == 4 and not job.tflite else values

    interpreter = Interpreter(
        model_content=job.tflite.read_bytes() if job.tflite else onnx_to_tflite(job.onnx),
        num_threads=job.threads,
    )
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], reorder(job.inputs[port["name"]], CHANNELS_LAST))
    interpreter.invoke()
    outputs = {
        port["name"]: reorder(interpreter.get_tensor(port["index"]), CHANNELS_FIRST)
        for port in interpreter.get_output_details()
    }
    return Ready(outputs, clocked(interpreter.invoke))


def settings(job: Job) -> Iterator[tuple[str, str, Callable[[], Ready]]]:
    """Each peer's name, the name of a setting, and what loads the model in it."""
    ort, vino, litert = PEERS.values()
    yield ort, "default", partial(load_onnxruntime, job, job.onnx, job.inputs, keep_int8=False)
    if job.is_quantized:
        yield ort, "int8", partial(load_onnxruntime, job, job.onnx, job.inputs, keep_int8=True)
        yield ort, "uint8", partial(load_onnxruntime_uint8, job)
    yield vino, "ONNX", partial(load_openvino, job, job.onnx.SerializeToString())
    if job.tflite:
        yield vino, "TFLite", partial(load_openvino, job, job.tflite)
    yield litert, "XNNPACK", partial(load_litert, job)
