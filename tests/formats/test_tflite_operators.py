"""TFLite operators on masks, indices and signals, custom ones, and the rarer kinds of tensor."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from peer_runtimes import LiteRt, OnnxRuntime, assert_close, noise, run_dunnock
from test_tflite_import import DENSE, save, table, w

BOOL, INT, COMPLEX = np.bool_, np.int32, np.complex64


class Chain:
    """Builds a graph on float inputs. An operator is a method, and an array a constant."""

    def __init__(self, *shapes):
        self.graph = table("SubGraph", tensors=[], operators=[])
        self.buffers = [table("Buffer")]
        self.codes = []
        self.inputs = [self.tensor(shape, np.float32) for shape in shapes]
        self.x = self.inputs[0]

    def tensor(self, shape, dtype, data=None):
        tensor = table("Tensor", name=f"t{len(self.graph.tensors)}", shape=list(shape))
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if data is not None:
            tensor.buffer = len(self.buffers)
            self.buffers.append(table("Buffer", data=list(data.tobytes())))
        self.graph.tensors.append(tensor)
        return tensor

    def number(self, operand):
        if not isinstance(operand, schema.TensorT):
            values = np.asarray(operand)
            values = values.astype({"i": INT, "f": np.float32}[values.dtype.kind])
            operand = self.tensor(values.shape, values.dtype, values)
        return self.graph.tensors.index(operand)

    def __getattr__(self, name):
        def add(*operands, types=(np.float32,), shape=(), options=None, custom=None, **fields):
            operator = table("Operator", opcodeIndex=len(self.codes))
            operator.inputs = [self.number(operand) for operand in operands]
            outputs = [self.tensor(shape, dtype) for dtype in types]
            operator.outputs = [self.number(output) for output in outputs]
            if options:
                operator.builtinOptions = table(options + "Options", **fields)
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
            code = getattr(schema.BuiltinOperator, "CUSTOM" if custom else name)
            self.codes.append(
                table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
            )
            if custom:
                self.codes[-1].customCode, operator.customOptions = name, list(custom)
            self.graph.operators.append(operator)
            return outputs[0]

        return add

    def model(self):
        self.graph.inputs = [self.number(tensor) for tensor in self.inputs]
        self.graph.outputs = self.graph.operators[-1].outputs
        parts = {"operatorCodes": self.codes, "subgraphs": [self.graph], "buffers": self.buffers}
        return table("Model", version=3, **parts)


def expect_same_as_given_and_saved(dunnock, model, folder, kernels="BUILTIN_REF", **tolerances):
    path = save(model, folder)
    peer = LiteRt(path, OpResolverType[kernels])
    inputs = peer.noise()
    expected = peer.run(inputs)
    tolerances = {"steps": 0} | tolerances
    assert_close(run_dunnock(dunnock, path, inputs, folder), expected, **tolerances)
    dunnock("convert", path, "-o", folder / "saved.onnx")
    assert_close(OnnxRuntime(folder / "saved.onnx").run(inputs), expected, **tolerances)
    return expected


def integers(n, count):
    """From 0 to count - 1, in the shape of the input."""
    return n.CAST(n.MUL(n.ABS(n.x), float(count)), types=[INT])


def above(n, bound):
    return n.GREATER(n.x, bound, types=[BOOL])


def spectrum(n):
    frames = n.RFFT2D(n.EXPAND_DIMS(n.x, -2), [1, 8], types=[COMPLEX])
    return n.COMPLEX_ABS(n.RESHAPE(frames, [2, 5, 5], types=[COMPLEX]))


def on_integers(name):
    return lambda n: getattr(n, name)(n.SUB(integers(n, 90), 45, types=[INT]), -7, types=[INT])


def image(n):
    return n.RESHAPE(n.x, [1, 2, 5, 6])


POOL = {"filterHeight": 2, "filterWidth": 2, "strideH": 1, "strideW": 2}

CASES = {
    "select": lambda n: n.SELECT_V2(above(n, 0.2), n.x, w(6)),
    "logic": lambda n: n.LOGICAL_OR(
        n.LOGICAL_NOT(above(n, -0.5), types=[BOOL]),
        n.NOT_EQUAL(integers(n, 2), 0, types=[BOOL]),
        types=[BOOL],
    ),
    "any": lambda n: n.REDUCE_ANY(above(n, 0.7), [1], types=[BOOL], options="Reducer"),
    "round": lambda n: n.ADD(n.ROUND(n.MUL(n.x, 4.0)), n.SIGN(n.x)),
    "atan2": lambda n: n.ATAN2(n.x, w(2, 5, 6)),
    "floor_div": on_integers("FLOOR_DIV"),
    "floor_mod": on_integers("FLOOR_MOD"),
    "float_floor_mod": lambda n: n.FLOOR_MOD(n.x, 0.3),
    "product": lambda n: n.REDUCE_PROD(n.x, [1], options="Reducer"),
    "cumsum": lambda n: n.CUMSUM(n.x, 1, options="Cumsum", exclusive=True, reverse=True),
    "reverse": lambda n: n.REVERSE_V2(n.x, [1]),
    "embedding": lambda n: n.GATHER(w(9, 4), integers(n, 9), options="Gather"),
    "embedding_lookup": lambda n: n.EMBEDDING_LOOKUP(
        n.RESHAPE(integers(n, 9), [60], types=[INT]), w(9, 4)
    ),
    "batched_gather": lambda n: n.GATHER(
        n.x, integers(n, 5), options="Gather", axis=1, batchDims=1
    ),
    "gather_nd": lambda n: n.GATHER_ND(n.x, [[1, 4], [0, 2]]),
    "scatter_nd": lambda n: n.SCATTER_ND([[2], [0]], n.x, [3, 5, 6]),
    "arg_max": lambda n: n.ARG_MAX(n.x, 1, types=[INT], options="ArgMax", outputType=2),
    "top_k": lambda n: n.TOPK_V2(n.x, 3, types=[np.float32, INT]),
    "one_hot": lambda n: n.ONE_HOT(integers(n, 5), 4, 1.5, -1.0, options="OneHot", axis=-1),
    "spectrum": spectrum,
    "transform_2d": lambda n: n.IMAG(n.RFFT2D(n.x, [4, 8], types=[COMPLEX])),
    "l2_pool": lambda n: n.L2_POOL_2D(image(n), options="Pool2D", **POOL),
    "local_norm": lambda n: n.LOCAL_RESPONSE_NORMALIZATION(
        image(n), options="LocalResponseNormalization", radius=2, bias=1.0, alpha=0.5, beta=0.7
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_operator(dunnock, tmp_path, name):
    chain = Chain([2, 5, 6])
    CASES[name](chain)
    # The reference kernel leaves out the last channel of each window.
    kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if name == "local_norm" else "BUILTIN_REF"
    expect_same_as_given_and_saved(dunnock, chain.model(), tmp_path, kernels)


@pytest.mark.parametrize("holds", [False, True])
def test_branch_on_a_constant(dunnock, tmp_path, holds):
    chain = Chain([2, 5])
    condition = chain.tensor([1], BOOL, np.array([holds]))
    chain.IF(condition, chain.x, options="If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    model = chain.model()
    for name in "NEG", "ABS":
        branch = Chain([2, 5])
        branch.codes = chain.codes
        getattr(branch, name)(branch.x)
        model.subgraphs += branch.model().subgraphs
    expect_same_as_given_and_saved(dunnock, model, tmp_path)


def test_fused_tanh(dunnock, tmp_path):
    chain = Chain([2, 5])
    tanh = schema.ActivationFunctionType.TANH
    chain.FULLY_CONNECTED(chain.x, w(3, 5), options="FullyConnected", fusedActivationFunction=tanh)
    x = noise([2, 5])
    [y] = run_dunnock(dunnock, save(chain.model(), tmp_path), {"t0": x}, tmp_path).values()
    np.testing.assert_allclose(y, np.tanh(x @ w(3, 5).T), atol=1e-6)


@pytest.mark.parametrize("by_class", [False, True])
def test_detections(dunnock, tmp_path, by_class):
    chain = Chain([1, 40, 4], [1, 40, 4])
    options = {
        "max_detections": 8,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "use_regular_nms": by_class,
        "nms_score_threshold": 0.2,
        "nms_iou_threshold": 0.3,
        **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0},
    }
    anchors = w(40, 4) * np.float32([0.5, 0.5, 0.1, 0.1]) + 0.5
    chain.TFLite_Detection_PostProcess(
        *chain.inputs, anchors, types=[np.float32] * 4, custom=flexbuffers.Dumps(options)
    )
    *_, count = expect_same_as_given_and_saved(dunnock, chain.model(), tmp_path).values()
    assert count == 8


def test_mediapipe_transposed_convolution(dunnock, tmp_path):
    chain = Chain([1, 4, 5, 3])
    same_and_strides = struct.pack("3i", 1, 2, 2)
    chain.Convolution2DTransposeBias(
        chain.x, w(2, 2, 2, 3), w(2), shape=[1, 8, 10, 2], custom=same_and_strides
    )
    expect_same_as_given_and_saved(dunnock, chain.model(), tmp_path, "AUTO")


def test_sparse_weights(dunnock, tmp_path):
    def listed(values):
        return table("Int32Vector", values=values)

    chain = Chain([3, 8])
    blocks = chain.tensor([4, 8], np.float32, w(3, 2, 2))
    columns = table("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1)
    columns.arraySegments, columns.arrayIndices = listed([0, 2, 3]), listed([0, 3, 1])
    pair = table("DimensionMetadata", denseSize=2)
    blocks.sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[0, 1])
    blocks.sparsity.dimMetadata = [pair, columns, pair, pair]
    weights = chain.DENSIFY(blocks, shape=[4, 8])
    chain.FULLY_CONNECTED(chain.x, weights, w(4), options="FullyConnected")
    expect_same_as_given_and_saved(dunnock, chain.model(), tmp_path)

    columns.arrayIndices = listed([0, 4, 1])
    assert "sparse form is damaged" in dunnock.refusal("inspect", save(chain.model(), tmp_path))


def test_16_bit_activations(dunnock, tmp_path):
    model = DENSE.model(0.02, (0.0001, 0))
    x, _, bias, y = model.subgraphs[0].tensors
    x.type = y.type = schema.TensorType.INT16
    x.quantization.scale, bias.quantization.scale = [0.0001], [0.0001 * 0.02]
    bias.type = schema.TensorType.INT64
    model.buffers[bias.buffer].data = list(np.int64([90000, -400000, 0, 7]).tobytes())
    expect_same_as_given_and_saved(dunnock, model, tmp_path, steps=1)
