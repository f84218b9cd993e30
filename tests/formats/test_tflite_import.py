"""TFLite models of one operator, written with LiteRT's schema and compared with its results."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from peer_runtimes import LiteRt, assert_close, noise, run_dunnock

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU6 = {"fusedActivationFunction": schema.ActivationFunctionType.RELU6}


class Input:
    def __init__(self, *shape):
        self.shape = shape


class Bias:
    def __init__(self, size):
        self.values = noise([size], seed=size)


def w(*shape):
    return noise(shape, seed=sum(shape))


def table(name, /, **fields):
    made = getattr(schema, name + "T")()
    for field, value in fields.items():
        assert hasattr(made, field), field
        setattr(made, field, value)
    return made


class Case:
    """Operands are an Input, a Bias, weights or lists of integers."""

    def __init__(self, operator, *operands, options=None, outputs=1, shape=(1,), **fields):
        self.operator = operator
        self.operands = operands
        self.options = options
        self.outputs = outputs
        # Of the output. LiteRT works it out for most operators.
        self.shape = shape
        self.fields = fields

    def model(self, scale=None, output=None):
        """Float, or int8 with one scale for all operands and an output of (scale, zero point)."""
        graph = table("SubGraph", tensors=[], inputs=[], outputs=[])
        buffers = [table("Buffer")]

        def add(shape, dtype, data=None, encoding=None):
            tensor = table("Tensor", name=f"t{len(graph.tensors)}", shape=list(shape))
            tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
            if encoding:
                tensor.quantization = table(
                    "QuantizationParameters", scale=[encoding[0]], zeroPoint=[encoding[1]]
                )
            if data is not None:
                tensor.buffer = len(buffers)
                buffers.append(table("Buffer", data=list(np.asarray(data, dtype).tobytes())))
            graph.tensors.append(tensor)
            return len(graph.tensors) - 1

        def add_real(values, step, dtype):
            if not scale:
                return add(values.shape, np.float32, values)
            return add(values.shape, dtype, np.round(values / step), (step, 0))

        def add_operand(operand):
            if isinstance(operand, Input):
                graph.inputs.append(add(operand.shape, stored, encoding=scale and (scale, 0)))
                return graph.inputs[-1]
            if isinstance(operand, Bias):
                return add_real(operand.values, scale and scale * scale, np.int32)
            if isinstance(operand, np.ndarray):
                return add_real(operand, scale, np.int8)
            return add(np.shape(operand), np.int32, operand)

        stored = np.int8 if scale else np.float32
        operator = table("Operator", inputs=[add_operand(operand) for operand in self.operands])
        graph.outputs = [add(self.shape, stored, encoding=output) for _ in range(self.outputs)]
        operator.outputs = graph.outputs
        if self.options:
            operator.builtinOptions = table(self.options + "Options", **self.fields)
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, self.options + "Options")
        graph.operators = [operator]
        code = getattr(schema.BuiltinOperator, self.operator)
        codes = [table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))]
        codes[0].version = 2 if self.operator == "BROADCAST_TO" else 1
        return table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)


def save(model, folder):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (folder / "model.tflite").write_bytes(builder.Output())
    return folder / "model.tflite"


X = Input(1, 7, 6, 4)
ROWS = Input(2, 3, 5)
STRIDES = {"strideH": 2, "strideW": 1}
POOL = {"options": "Pool2D", "filterHeight": 2, "filterWidth": 3, **STRIDES}
PADS = [[0, 0], [1, 2], [3, 0], [0, 0]]
DENSE = Case("FULLY_CONNECTED", ROWS, w(4, 5), Bias(4), options="FullyConnected")

# These are run in int8 too, with the output's scale and zero point.
REQUANTIZING = [
    Case("CONV_2D", X, w(3, 3, 2, 4), Bias(3), options="Conv2D", **STRIDES, **RELU6),
    Case("CONV_2D", X, w(4, 2, 2, 2), Bias(4), options="Conv2D", dilationWFactor=3, **STRIDES),
    Case(
        "DEPTHWISE_CONV_2D",
        X,
        w(1, 3, 2, 8),
        Bias(8),
        options="DepthwiseConv2D",
        depthMultiplier=2,
        dilationHFactor=2,
        padding=VALID,
        **STRIDES,
    ),
    Case(
        "TRANSPOSE_CONV",
        [1, 14, 6, 3],
        w(3, 3, 2, 4),
        X,
        Bias(3),
        options="TransposeConv",
        **STRIDES,
    ),
    Case(
        "TRANSPOSE_CONV",
        [1, 15, 7, 3],
        w(3, 3, 2, 4),
        X,
        options="TransposeConv",
        padding=VALID,
        **STRIDES,
    ),
    DENSE,
    Case("FULLY_CONNECTED", ROWS, w(4, 5), options="FullyConnected", keepNumDims=True, **RELU6),
    Case("BATCH_MATMUL", ROWS, Input(2, 4, 5), options="BatchMatMul", adjY=True),
    Case("BATCH_MATMUL", ROWS, w(3, 2), options="BatchMatMul", adjX=True),
    Case("ADD", X, w(4), options="Add", **RELU6),
    Case("SUB", X, Input(6, 1), options="Sub", **RELU6),
    Case("MUL", X, X, options="Mul", **RELU6),
    Case("SQUARED_DIFFERENCE", X, w(4)),
    Case("PRELU", X, w(1, 1, 4)),
    Case("LEAKY_RELU", X, options="LeakyRelu", alpha=0.2),
    Case("GELU", X, options="Gelu", approximate=True),
    Case("MEAN", X, [1, 2], options="Reducer"),
    Case("SUM", X, [-1, 3], options="Reducer", keepDims=True),
    *(Case(name, X) for name in ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"]),
]

# These too, with the input's scale.
MOVING = [
    Case("MAX_POOL_2D", X, **POOL, **RELU6),
    Case("AVERAGE_POOL_2D", X, **POOL),
    Case("REDUCE_MAX", X, [1], options="Reducer"),
    Case("REDUCE_MIN", X, [1, 2], options="Reducer"),
    Case("MAXIMUM", X, X),
    Case("MINIMUM", X, w(4)),
    Case("RESHAPE", X, [4, -1]),
    Case("RESHAPE", X, options="Reshape", newShape=[-1, 6]),
    Case("SQUEEZE", X, options="Squeeze"),
    Case("EXPAND_DIMS", X, -1),
    Case("TRANSPOSE", X, [0, 3, 1, 2]),
    Case("CONCATENATION", X, w(1, 7, 2, 4), options="Concatenation", axis=-2),
    Case("PACK", ROWS, ROWS, options="Pack", valuesCount=2, axis=1),
    Case("UNPACK", ROWS, options="Unpack", num=3, axis=1, outputs=3),
    Case("SPLIT", 2, X, options="Split", numSplits=2, outputs=2),
    Case("SPLIT_V", X, [2, -1, 1], 1, options="SplitV", numSplits=3, outputs=3),
    Case("SLICE", X, [0, 2, 1, 0], [1, -1, 3, 2], shape=[1, 5, 3, 2]),
    Case(
        "STRIDED_SLICE",
        X,
        [0, 5, -2, 1],
        [1, 0, 0, 9],
        [1, -2, 1, 2],
        options="StridedSlice",
        endMask=2,
        shrinkAxisMask=4,
    ),
    Case(
        "STRIDED_SLICE",
        X,
        [0, 0, 1],
        [0, 0, 3],
        [1, 1, 1],
        options="StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    Case("GATHER", X, [[3, 0], [1, 1]], options="Gather", axis=2),
    Case("PAD", X, PADS),
    Case("PADV2", X, PADS, np.array([0.5], np.float32)),
    Case("MIRROR_PAD", X, PADS, options="MirrorPad", mode=schema.MirrorPadMode.REFLECT),
    Case("MIRROR_PAD", X, PADS, options="MirrorPad", mode=schema.MirrorPadMode.SYMMETRIC),
    Case("TILE", ROWS, [1, 2, 3]),
    Case("DEPTH_TO_SPACE", Input(1, 3, 2, 8), options="DepthToSpace", blockSize=2),
    Case("SPACE_TO_DEPTH", Input(1, 4, 6, 3), options="SpaceToDepth", blockSize=2),
    Case("SPACE_TO_BATCH_ND", X, [2, 3], [[1, 2], [3, 0]]),
    Case("SPACE_TO_BATCH_ND", ROWS, [2], [[1, 2]]),
    Case("BATCH_TO_SPACE_ND", Input(12, 3, 2, 4), [2, 3], [[1, 0], [0, 2]]),
    Case("BATCH_TO_SPACE_ND", ROWS, [2], [[1, 0]]),
    *(
        Case(name, X, [12, 5], options=options, **fields)
        for name, options in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for fields in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
    ),
]

FLOAT_ONLY = [
    Case("DIV", X, w(4) + 2, options="Div", **RELU6),
    Case("POW", w(4) + 2, X),
    Case("ADD_N", X, X, X),
    Case("BROADCAST_TO", Input(3, 1), [2, 3, 4]),
    Case("SOFTMAX", ROWS, options="Softmax", beta=2.0),
    Case("L2_NORMALIZATION", ROWS, options="L2Norm"),
    *(
        Case(name, ROWS)
        for name in ["ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "LOGISTIC", "NEG"]
    ),
    *(Case(name, ROWS) for name in ["LOG_SOFTMAX", "SIN", "SQUARE", "TANH"]),
]


def expect_like_litert(dunnock, model, folder, change=lambda x: x):
    path = save(model, folder)
    peer = LiteRt(path)
    inputs = {name: change(x) for name, x in peer.noise().items()}
    assert_close(run_dunnock(dunnock, path, inputs, folder), peer.run(inputs))


def cases(some):
    return pytest.mark.parametrize("case", some, ids=lambda case: case.operator)


@cases(REQUANTIZING + MOVING + FLOAT_ONLY)
def test_float(dunnock, tmp_path, case):
    expect_like_litert(dunnock, case.model(), tmp_path)


@cases([Case(name, ROWS) for name in ["LOG", "RSQRT", "SQRT"]])
def test_float_on_positive_values(dunnock, tmp_path, case):
    expect_like_litert(dunnock, case.model(), tmp_path, np.exp)


@cases(REQUANTIZING)
def test_int8(dunnock, tmp_path, case):
    expect_like_litert(dunnock, case.model(0.02, (0.07, -20)), tmp_path)


@cases(MOVING)
def test_int8_movement(dunnock, tmp_path, case):
    expect_like_litert(dunnock, case.model(0.02, (0.02, 0)), tmp_path)


def test_per_channel_scales_far_apart(dunnock, tmp_path):
    model = DENSE.model(0.02, (0.07, -20))
    _, weights, bias, _ = model.subgraphs[0].tensors
    weights.quantization.scale = np.float32([0.02, 0.0002, 0.002, 0.02])
    bias.quantization.scale = weights.quantization.scale * 0.02
    weights.quantization.zeroPoint = bias.quantization.zeroPoint = [0] * 4
    expect_like_litert(dunnock, model, tmp_path)


@pytest.mark.parametrize(
    ("tensor", "field", "value", "reason"),
    [
        (0, "type", schema.TensorType.STRING, "STRING"),
        (1, "buffer", 99, "no buffer 99"),
        (1, "shape", [4, 6], "takes 24 bytes, but there are 20"),
        (1, "sparsity", table("SparsityParameters"), "sparse"),
        (
            1,
            "quantization",
            table("QuantizationParameters", scale=[np.inf], zeroPoint=[0]),
            "a scale is inf",
        ),
        (
            1,
            "quantization",
            table("QuantizationParameters", scale=[1, 2], zeroPoint=[0, 0]),
            "do not fit",
        ),
        (
            1,
            "quantization",
            table("QuantizationParameters", detailsType=1, details=table("CustomQuantization")),
            "custom and multi-axis quantization",
        ),
    ],
)
def test_tensor_is_checked(dunnock, tmp_path, tensor, field, value, reason):
    model = DENSE.model(0.02, (0.07, -20))
    setattr(model.subgraphs[0].tensors[tensor], field, value)
    assert reason in dunnock.refusal("inspect", save(model, tmp_path))


def test_custom_operator_is_named(dunnock, tmp_path):
    model = Case("CUSTOM", ROWS).model()
    model.operatorCodes[0].customCode = "PostProcess"
    assert "'t1' (CUSTOM PostProcess)" in dunnock.refusal("inspect", save(model, tmp_path))
