"""Runs a model file in dunnock, ONNX Runtime and LiteRT. Tensors go by name."""

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

ONNX_TYPES = {"float": np.float32, "float16": np.float16, "int8": np.int8, "uint8": np.uint8}


def noise(shape, dtype=np.float32, seed=0):
    random = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return random.uniform(-1, 1, shape).astype(dtype)


def run_dunnock(dunnock, path, inputs, folder):
    np.savez(folder / "in.npz", **inputs)
    dunnock("run", path, folder / "in.npz", "-o", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        return dict(outputs)


class OnnxRuntime:
    def __init__(self, path, optimized_path=None):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Without VNNI its 8-bit products would otherwise saturate. The mode has no kernels for
        # operators on int8 codes.
        if "qoperator" not in path.name:
            options.add_session_config_entry("session.x64quantprecision", "1")
        if optimized_path:
            options.optimized_model_filepath = str(optimized_path)
        self.session = onnxruntime.InferenceSession(path, options)

    def noise(self, batch=1):
        return {
            input.name: noise(
                [size if isinstance(size, int) else batch for size in input.shape],
                ONNX_TYPES[input.type.removeprefix("tensor(").removesuffix(")")],
                seed,
            )
            for seed, input in enumerate(self.session.get_inputs())
        }

    def run(self, inputs):
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, inputs), strict=True))


class LiteRt:
    def __init__(self, path, kernels=OpResolverType.BUILTIN_REF):
        self.interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
        self.interpreter.allocate_tensors()

    def noise(self):
        return {
            input["name"]: noise(input["shape"], input["dtype"], seed)
            for seed, input in enumerate(self.interpreter.get_input_details())
        }

    def run(self, inputs):
        for input in self.interpreter.get_input_details():
            self.interpreter.set_tensor(input["index"], inputs[input["name"]])
        self.interpreter.invoke()
        outputs = self.interpreter.get_output_details()
        return {output["name"]: self.interpreter.get_tensor(output["index"]) for output in outputs}


def assert_close(actual, expected, share=1e-4, steps=1):
    """Floats agree to a share of each output's range, and codes to some steps."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        values = wanted.astype(np.float64)
        spread = np.ptp(np.append(values[np.isfinite(values)], 0))
        tolerance = steps if np.issubdtype(wanted.dtype, np.integer) else share * spread
        np.testing.assert_allclose(
            actual[name].astype(np.float64), values, rtol=0, atol=tolerance, err_msg=name
        )
