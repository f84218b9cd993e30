"""ONNX's recurrent operators and loops, against ONNX Runtime: as imported, and as saved again."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from peer_runtimes import OnnxRuntime, assert_close, noise, run_dunnock
from test_onnx_import import Net

STEPS, BATCH, FEATURES, UNITS = 7, 3, 5, 6
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def layer(kind, lengths="", peepholes=False, has_state=True, **attributes):
    net = Net([STEPS, BATCH, FEATURES])
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[kind] * UNITS
    shapes = [(rows, FEATURES), (rows, UNITS), (2 * rows,)]
    operands = [noise((ways, *shape), seed=seed) for seed, shape in enumerate(shapes)]
    operands.append(lengths and np.array(lengths, np.int32))
    states = 2 if kind == "LSTM" else 1
    operands += [noise((ways, BATCH, UNITS), seed=5 + i) for i in range(states * has_state)]
    operands += [noise((ways, 3 * UNITS), seed=9)] * peepholes
    getattr(net, kind)("x", *operands, outputs=1 + states, hidden_size=UNITS, **attributes)
    return net


def declared(*names, dtype=TensorProto.FLOAT):
    return [helper.make_tensor_value_info(name, dtype, None) for name in names]


def counted_loop(count=4, stops_at=3):
    """Sums the rows of x, and ends by its count or by its condition."""
    net = Net([STEPS, FEATURES])
    nodes = [
        helper.make_node("Gather", ["x", "i"], ["row"]),
        helper.make_node("Add", ["sum", "row"], ["next"]),
        helper.make_node("Tanh", ["next"], ["scanned"]),
        helper.make_node("Less", ["i", net.name_of(np.int64(stops_at - 1))], ["goes_on"]),
    ]
    inputs = [
        helper.make_tensor_value_info("i", TensorProto.INT64, []),
        helper.make_tensor_value_info("went_on", TensorProto.BOOL, []),
        *declared("sum"),
    ]
    outputs = declared("goes_on", dtype=TensorProto.BOOL) + declared("next", "scanned")
    body = helper.make_graph(nodes, "body", inputs, outputs)
    net.Loop(np.int64(count), np.bool_(True), noise([FEATURES]), body=body, outputs=2)
    return net


def scan(**attributes):
    net = Net([STEPS, STEPS, FEATURES])
    nodes = [
        helper.make_node("MatMul", ["h", net.name_of(noise([FEATURES, FEATURES]))], ["product"]),
        helper.make_node("Add", ["product", "row"], ["next"]),
        helper.make_node("Neg", ["next"], ["scanned"]),
    ]
    body = helper.make_graph(nodes, "body", declared("h", "row"), declared("next", "scanned"))
    net.Scan(noise([STEPS, FEATURES]), "x", body=body, num_scan_inputs=1, outputs=2, **attributes)
    return net


# The second of each pair is how many layers are not unrolled.
CASES = {
    "lstm": (layer("LSTM", has_state=False), 1),
    "lstm both ways": (layer("LSTM", direction="bidirectional"), 2),
    "lstm lengths": (layer("LSTM", [7, 2, 5], direction="reverse"), 3),
    "lstm peepholes": (layer("LSTM", peepholes=True, direction="bidirectional"), 0),
    "lstm clip": (layer("LSTM", clip=0.7), 0),
    "lstm coupled": (layer("LSTM", input_forget=1), 0),
    "lstm hard": (
        layer(
            "LSTM",
            activations=["HardSigmoid", "Relu", "Tanh"],
            activation_alpha=[0.3],
            activation_beta=[0.4],
        ),
        0,
    ),
    "gru": (layer("GRU", [7, 7, 7], linear_before_reset=1, direction="bidirectional"), 2),
    "gru resets first": (layer("GRU", direction="reverse"), 0),
    "rnn": (layer("RNN", direction="bidirectional", activations=["Tanh", "Relu"]), 2),
    "loop by count": (counted_loop(count=2), 0),
    "loop by condition": (counted_loop(), 0),
    "scan": (scan(), 0),
    "scan turned": (
        scan(
            scan_input_axes=[1],
            scan_input_directions=[1],
            scan_output_axes=[-1],
            scan_output_directions=[1],
        ),
        0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_as_imported_and_as_saved(dunnock, tmp_path, name):
    net, layers = CASES[name]
    path, saved = net.save(tmp_path), tmp_path / "saved.onnx"
    peer = OnnxRuntime(path)
    inputs = peer.noise()
    expected = peer.run(inputs)
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), expected)

    dunnock("convert", path, "-o", saved)
    onnx.checker.check_model(saved, full_check=True)
    assert_close(OnnxRuntime(saved).run(inputs), expected)
    assert sum(node.op_type in GATES for node in onnx.load(saved).graph.node) == layers


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_lstm(dunnock, tmp_path, per_channel):
    model = layer("LSTM", direction="bidirectional").model()
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    path = tmp_path / "dynamic.onnx"
    quantize_dynamic(model, path, weight_type=QuantType.QInt8, per_channel=per_channel)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    peer = OnnxRuntime(path.rename(tmp_path / "qoperator.onnx"))
    inputs = peer.noise()
    ours = run_dunnock(dunnock, tmp_path / "qoperator.onnx", inputs, tmp_path)
    assert_close(ours, peer.run(inputs), 0.03)


def test_a_loop_past_the_limit_is_refused(dunnock, tmp_path):
    net = Net([2])
    nodes = [helper.make_node("Neg", ["before"], ["after"])]
    body = helper.make_graph(nodes, "body", declared("i", "c", "before"), declared("c", "after"))
    net.Loop("", "", "x", body=body)
    assert "limit of 4096 steps" in dunnock.refusal("inspect", net.save(tmp_path))
