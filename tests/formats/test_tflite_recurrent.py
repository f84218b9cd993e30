"""TFLite's recurrent operators, variables and loops, against LiteRT over several calls."""

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from peer_runtimes import LiteRt, OnnxRuntime, assert_close, noise, run_dunnock
from test_tflite_import import save, table

BATCH, STEPS, FEATURES, UNITS = 2, 5, 3, 4
TANH, RELU = schema.ActivationFunctionType.TANH, schema.ActivationFunctionType.RELU
ABSENT = -1


class File:
    """A model of several subgraphs. Tensors and operators go into the latest."""

    def __init__(self):
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[])
        self.model.buffers = [table("Buffer")]
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, *shape, kind="FLOAT32", encoding=None, **fields):
        name = f"t{len(self.model.subgraphs)}_{len(self.graph.tensors)}"
        kind = getattr(schema.TensorType, kind)
        tensor = table("Tensor", name=name, shape=list(shape), type=kind, **fields)
        if encoding:
            scale, zero = encoding
            tensor.quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[zero])
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *shape, **fields):
        self.graph.inputs.append(self.tensor(*shape, **fields))
        return self.graph.inputs[-1]

    def output(self, *shape, **fields):
        self.graph.outputs.append(self.tensor(*shape, **fields))
        return self.graph.outputs[-1]

    def constant(self, values, **fields):
        self.model.buffers.append(table("Buffer", data=list(values.tobytes())))
        fields |= {"kind": values.dtype.name.upper(), "buffer": len(self.model.buffers) - 1}
        return self.tensor(*values.shape, **fields)

    def weights(self, *shape, is_hybrid=False):
        seed = len(self.graph.tensors)
        if is_hybrid:
            return self.constant(noise(shape, np.int8, seed), encoding=(0.005 + seed / 4000, 0))
        return self.constant(noise(shape, seed=seed))

    def variable(self, *shape):
        return self.tensor(*shape, isVariable=True)

    def add(self, name, inputs, outputs, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        codes = self.model.operatorCodes
        codes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        operator = table("Operator", opcodeIndex=len(codes) - 1, inputs=inputs, outputs=outputs)
        if options:
            operator.builtinOptions = table(options + "Options", **fields)
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
        self.graph.operators.append(operator)
        return outputs[0] if outputs else None

    def lstm_weights(self, coupled=False, peepholes=False, outputs=UNITS, is_hybrid=False):
        def gates(count, *shape, **options):
            return [ABSENT] * coupled + [
                self.weights(*shape, **options) for _ in range(count - coupled)
            ]

        is_projected = outputs != UNITS
        return [
            *gates(4, UNITS, FEATURES, is_hybrid=is_hybrid),
            *gates(4, UNITS, outputs, is_hybrid=is_hybrid),
            *(gates(3, UNITS) if peepholes else [ABSENT] * 3),
            *gates(4, UNITS),
            self.weights(outputs, UNITS) if is_projected else ABSENT,
            self.weights(outputs) if is_projected else ABSENT,
        ]

    def rnn_operands(self):
        shapes = [(UNITS, FEATURES), (UNITS, UNITS), (UNITS,)]
        return [*(self.weights(*shape) for shape in shapes), self.variable(BATCH, UNITS)]


def lstm(steps=(BATCH, STEPS), norms=False, options=None, **parts):
    file, outputs = File(), parts.get("outputs", UNITS)
    inputs = [file.input(*steps, FEATURES), *file.lstm_weights(**parts)]
    inputs += [file.variable(BATCH, outputs), file.variable(BATCH, UNITS)]
    inputs += [file.weights(UNITS) if norms else ABSENT for _ in range(4)]
    names = [("LSTM", "LSTM"), ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM")]
    name, table_name = names[len(steps) - 1]
    fields = {"fusedActivationFunction": TANH, "cellClip": 10} | (options or {})
    file.add(name, inputs, [file.output(*steps, outputs)], table_name, **fields)
    return file


def bidirectional_lstm(merges):
    file = File()
    inputs = [file.input(STEPS, BATCH, FEATURES), *file.lstm_weights(), *file.lstm_weights()]
    inputs += [file.variable(BATCH, UNITS) for _ in range(4)] + [ABSENT] * 9
    outputs = [file.output(1) for _ in range(2 - merges)]
    fields = {"fusedActivationFunction": TANH, "mergeOutputs": merges}
    file.add("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "BidirectionalSequenceLSTM", **fields)
    return file


def rnn(name, options, *steps, **fields):
    file = File()
    inputs = [file.input(*steps, FEATURES), *file.rnn_operands()]
    if name.startswith("BI"):
        inputs += file.rnn_operands() + [ABSENT] * 3
    file.add(name, inputs, [file.output(1)], options, **{"fusedActivationFunction": TANH} | fields)
    return file


def svdf():
    file, rank, memory = File(), 2, 3
    inputs = [file.input(BATCH, FEATURES), file.weights(rank * UNITS, FEATURES)]
    inputs += [file.weights(rank * UNITS, memory), file.weights(UNITS)]
    inputs.append(file.variable(BATCH, rank * UNITS * memory))
    file.add("SVDF", inputs, [file.output(1)], "SVDF", rank=rank, fusedActivationFunction=RELU)
    return file


def ring_buffer(dtype=np.float32, encoding=None):
    """Gives the last three frames, as streaming keyword spotters do."""
    file, stored = File(), {"kind": np.dtype(dtype).name.upper(), "encoding": encoding}

    def handle():
        return file.add(
            "VAR_HANDLE", [], [file.tensor(kind="RESOURCE")], "VarHandle", sharedName="v"
        )

    x = file.input(1, FEATURES, **stored)
    file.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    variable = handle()
    past = file.add("READ_VARIABLE", [variable], [file.tensor(2, FEATURES, **stored)])
    joined = file.add("CONCATENATION", [past, x], [file.output(3, FEATURES, **stored)])
    bounds = [file.constant(np.array(values, np.int32)) for values in ([1, 0], [2, FEATURES])]
    kept = file.add("SLICE", [joined, *bounds], [file.tensor(2, FEATURES, **stored)])
    file.add("ASSIGN_VARIABLE", [variable, kept], [])
    file.begin_subgraph()
    first = file.constant(noise((2, FEATURES), dtype), encoding=encoding)
    file.add("ASSIGN_VARIABLE", [handle(), first], [])
    return file


def while_loop():
    file = File()
    inputs = [file.constant(np.array(0, np.int32)), file.input(BATCH, FEATURES)]
    outputs = [file.tensor(kind="INT32"), file.output(BATCH, FEATURES)]
    file.add("WHILE", inputs, outputs, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    file.begin_subgraph()
    count, _ = file.input(kind="INT32"), file.input(BATCH, FEATURES)
    file.add("LESS", [count, file.constant(np.array(STEPS, np.int32))], [file.output(kind="BOOL")])
    file.begin_subgraph()
    count, x = file.input(kind="INT32"), file.input(BATCH, FEATURES)
    file.add("ADD", [count, file.constant(np.array(1, np.int32))], [file.output(kind="INT32")])
    operands = [x, file.weights(FEATURES, FEATURES), ABSENT]
    file.add("FULLY_CONNECTED", operands, [file.output(BATCH, FEATURES)], "FullyConnected")
    return file


CASES = {
    "lstm": lstm(),
    "lstm time major": lstm((STEPS, BATCH), options={"timeMajor": True, "cellClip": 0}),
    "lstm one step": lstm((BATCH,)),
    "lstm hybrid": lstm(is_hybrid=True),
    "lstm tight clip": lstm(options={"cellClip": 0.3, "fusedActivationFunction": RELU}),
    "lstm coupled": lstm(coupled=True, peepholes=True),
    "lstm projected": lstm(outputs=2, peepholes=True, norms=True, options={"projClip": 0.8}),
    "lstm both ways": bidirectional_lstm(merges=False),
    "lstm merged": bidirectional_lstm(merges=True),
    "rnn": rnn("RNN", "RNN", BATCH, fusedActivationFunction=RELU),
    "rnn sequence": rnn("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", STEPS, BATCH, timeMajor=True),
    "rnn both ways": rnn(
        "BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN", BATCH, STEPS, mergeOutputs=True
    ),
    "svdf": svdf(),
    "variable": ring_buffer(),
    "variable int8": ring_buffer(np.int8, (0.05, -3)),
}


def streamed(dunnock, path, name, frames, folder):
    """Each call's outputs."""
    np.savez(folder / "in.npz", **{name: np.stack(frames)})
    dunnock("run", path, folder / "in.npz", "--stream", "-o", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        return [{key: value[i] for key, value in outputs.items()} for i in range(len(frames))]


@pytest.mark.parametrize("case", CASES)
def test_a_stream_agrees_with_litert(dunnock, tmp_path, case):
    path, saved = save(CASES[case].model, tmp_path), tmp_path / "saved.onnx"
    peer = LiteRt(path, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    ((name, like),) = peer.noise().items()
    frames = [noise(like.shape, like.dtype, seed) for seed in range(4)]
    expected = [peer.run({name: frame}) for frame in frames]
    # LiteRT quantizes a hybrid layer's inputs on the fly.
    share = 0.02 if "hybrid" in case else 1e-4

    dunnock("convert", path, "-o", saved)
    onnx.checker.check_model(saved, full_check=True)
    for model in (path, saved):
        calls = streamed(dunnock, model, name, frames, tmp_path)
        for ours, theirs in zip(calls, expected, strict=True):
            assert_close(ours, theirs, share, steps=0)

    # To other runtimes, the state is inputs that have defaults, and outputs.
    session, state = OnnxRuntime(saved), {}
    pairs = {entry.key: entry.value for entry in onnx.load(saved).metadata_props}
    for frame, theirs in zip(frames, expected, strict=True):
        outputs = session.run({name: frame} | state)
        state = {key.removeprefix("dunnock.state."): outputs.pop(to) for key, to in pairs.items()}
        assert_close(outputs, theirs, share, steps=0)


def test_while(dunnock, tmp_path):
    path = save(while_loop().model, tmp_path)
    peer = LiteRt(path)
    inputs = peer.noise()
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), peer.run(inputs))
