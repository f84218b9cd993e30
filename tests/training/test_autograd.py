"""Gradients against PyTorch's autograd on the dequantized model."""

import subprocess

import numpy as np
import onnx
import pytest
from networks import Network
from onnx import helper, numpy_helper

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install torch")
F = torch.nn.functional


def padded(x, pads=None, value=0.0):
    """ONNX lists all the starts and then all the ends; PyTorch goes from the last axis."""
    pairs = zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True) if pads else []
    return F.pad(x, [n for pair in reversed(list(pairs)) for n in pair], value=value)


def conv(x, weights, bias, strides=1, dilations=1, group=1, pads=None, kernel_shape=None):
    return F.conv2d(padded(x, pads), weights, bias, strides, 0, dilations, group)


def max_pool(x, kernel_shape, strides=1, pads=None, dilations=1):
    return F.max_pool2d(padded(x, pads, -np.inf), kernel_shape, strides, 0, dilations)


def average_pool(x, kernel_shape, strides=1, pads=None, count_include_pad=0):
    def sums(cells):
        return F.avg_pool2d(padded(cells, pads), kernel_shape, strides)

    return sums(x) / sums(torch.ones_like(x))


OPERATORS = {
    "Add": torch.add,
    "AveragePool": average_pool,
    "Clip": lambda x, low, high: F.hardtanh(x, low.item(), high.item()),
    "Concat": lambda *xs, axis: torch.cat(xs, axis),
    "Conv": conv,
    "Elu": F.elu,
    "Gemm": lambda x, weights, bias, transB: F.linear(x, weights, bias),
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha, beta: (alpha * x + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha: F.leaky_relu(x, alpha),
    "MaxPool": max_pool,
    "Mul": torch.mul,
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(axes, keepdim=True),
    "Relu": F.relu,
    "Reshape": lambda x, shape: x.reshape(shape.long().tolist()),
    "Sigmoid": torch.sigmoid,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm: x.permute(perm),
}


def quantize(x, scale, zero, lowest, is_rectified):
    """Codes, with rounding as the identity. A ReLU may be left to their range."""
    steps = x / scale + zero
    codes = (torch.round(x / scale) + zero).clamp(lowest, lowest + 255).detach()
    passes = (codes > lowest) & (codes < lowest + 255) if is_rectified else 1
    return codes + (steps - steps.detach()) * passes


def layers_of(graph):
    return [node for node in graph.node if node.op_type in ("Conv", "Gemm")]


def autograd(path, sample):
    """The gradients of each layer's weights and bias."""
    graph = onnx.load(path).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    values = {name: torch.tensor(array.astype(float)) for name, array in arrays.items()}
    values[graph.input[0].name] = torch.tensor(sample["x"].astype(float))
    kinds = {node.output[0]: node.op_type for node in graph.node}
    for node in graph.node:
        inputs = [values[name] for name in node.input]
        if node.op_type == "QuantizeLinear":
            lowest = np.iinfo(arrays[node.input[2]].dtype).min
            may_clamp = kinds.get(node.input[0]) in ("Add", "Clip", "Conv", "Gemm", "Relu")
            result = quantize(*inputs, lowest, may_clamp and inputs[2] == lowest)
        elif node.op_type == "DequantizeLinear":
            rows = [-1] + [1] * (inputs[0].dim() - 1)
            zero = inputs[2].reshape(rows) if len(inputs) > 2 else 0
            result = ((inputs[0] - zero) * inputs[1].reshape(rows)).requires_grad_()
        else:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            result = OPERATORS[node.op_type](*inputs, **attributes)
        values[node.output[0]] = result

    output = values[graph.output[0].name]
    if "label" in sample:
        loss = F.cross_entropy(output, torch.tensor(sample["label"]))
    else:
        loss = F.mse_loss(output, torch.tensor(sample["targets"].astype(float)))
    parameters = [values[name] for layer in layers_of(graph) for name in layer.input[1:]]
    return [gradient.numpy() for gradient in torch.autograd.grad(loss, parameters)]


def check_gradients(dunnock, model, sample):
    """A gradient keeps 12 bits under its peak, and so about 8 of a usual element. The errors of
    successive layers are independent."""
    given, got = model.with_name("sample.npz"), model.with_name("gradients.onnx")
    np.savez(given, **sample)
    subprocess.run([dunnock.path.parent / "tests/save_gradients", model, given, got], check=True)
    graph = onnx.load(got).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    names = [name for layer in layers_of(graph) for name in layer.input[1:]]
    for index, (name, expected) in enumerate(zip(names, autograd(model, sample), strict=True)):
        layers_behind = (len(names) - index + 1) // 2
        error = np.linalg.norm(arrays[name] - expected) / np.linalg.norm(expected)
        assert error < 2**-8 * np.sqrt(layers_behind), name


def inverted_residual(net, x):
    wide = net.relu6(net.conv(x, 8, 24))
    wide = net.relu6(net.conv(wide, 24, 24, 5, group=24))
    return net.op("Add", x, net.conv(wide, 24, 8))


def plain_residual(net, x):
    branch = net.conv(net.op("Relu", net.conv(x, 8, 8, 3)), 8, 8, 3)
    return net.op("Relu", net.op("Add", branch, x))


def squeeze_and_excite(net, x):
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), 8, 8))
    return net.op("Mul", x, gate)


def pool(kind):
    return lambda net, x: net.op(kind, x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])


BLOCKS = {
    "strided": lambda net, x: net.conv(x, 8, 8, 3, strides=[2, 3], pads=[0, 1, 2, 0]),
    "dilated": lambda net, x: net.conv(x, 8, 8, 3, dilations=[2, 2]),
    "grouped": lambda net, x: net.conv(x, 8, 8, 3, group=2),
    "depthwise": lambda net, x: net.conv(x, 8, 8, 3, group=8, strides=[2, 2]),
    "concat": lambda net, x: net.op("Concat", net.conv(x, 8, 3), net.conv(x, 8, 5, 3), axis=1),
    "subtract": lambda net, x: net.op("Sub", net.conv(x, 8, 8), x),
    "max pool": pool("MaxPool"),
    "average pool": pool("AveragePool"),
    "squeeze and excite": squeeze_and_excite,
    "inverted residuals": lambda net, x: inverted_residual(net, inverted_residual(net, x)),
    "plain residuals": lambda net, x: plain_residual(net, plain_residual(net, x)),
    **{
        kind: lambda net, x, kind=kind: net.op(kind, x)
        for kind in ("Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Sigmoid", "Tanh")
    },
}


def check_network(dunnock, folder, net, outputs):
    samples = net.random.normal(size=[64, *net.shape[1:]]).astype(np.float32)
    np.savez(folder / "data.npz", x=samples)
    model = folder / "int8.onnx"
    original = net.save(folder / "float.onnx", outputs)
    assert not dunnock.json("quantize", original, "--data", folder / "data.npz", "-o", model)[
        "float_layers"
    ]
    targets = net.random.normal(size=[1, outputs]).astype(np.float32)
    check_gradients(dunnock, model, {"x": samples[:1], "label": np.array([1])})
    check_gradients(dunnock, model, {"x": samples[1:2], "targets": targets})


@pytest.mark.parametrize("block", BLOCKS)
def test_block(dunnock, tmp_path, block):
    net = Network([1, 3, 11, 9])
    x = BLOCKS[block](net, net.conv("x", 3, 8, 3))
    net.dense(net.pooled(net.op("Relu", net.conv(x, 8, 12))), 12, 5)
    check_network(dunnock, tmp_path, net, 5)


def test_one_dimension_and_flattening(dunnock, tmp_path):
    net = Network([1, 3, 20])
    x = net.op("Relu", net.conv("x", 3, 6, 5, strides=[2]))
    x = net.op("Flatten", net.op("MaxPool", x, kernel_shape=[2], strides=[2]))
    net.dense(net.op("Relu", net.dense(x, 30, 16)), 16, 4)
    check_network(dunnock, tmp_path, net, 4)
