"""Builds a TFLite file with LiteRT's bindings of the schema."""

from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx_forms import Array


@dataclass(frozen=True)
class Encoding:
    """A real value is scale * (code - zero point), with one of each or one for each channel."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    number: int
    shape: list[int]
    encoding: Encoding | None


class Writer:
    def __init__(self) -> None:
        self._graph = schema.SubGraphT(tensors=[], operators=[])
        self._buffers = [schema.BufferT()]
        self._operator_codes: list[int] = []

    def activation(self, shape: list[int], encoding: Encoding | None) -> Tensor:
        return self._tensor(shape, "int8" if encoding else "float32", encoding)

    def constant(self, values: Array, encoding: Encoding | None = None, axis: int = 0) -> Tensor:
        self._buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        buffer = len(self._buffers) - 1
        return self._tensor(list(values.shape), values.dtype.name, encoding, axis, buffer=buffer)

    def integers(self, values: Any) -> Tensor:
        return self.constant(np.array(values, np.int32))

    def operator(
        self, name: str, inputs: list[Tensor], output: Tensor, options: Any = None
    ) -> None:
        code = getattr(schema.BuiltinOperator, name)
        if code not in self._operator_codes:
            self._operator_codes.append(code)
        options_name = type(options).__name__.removesuffix("T") if options else "NONE"
        self._graph.operators.append(
            schema.OperatorT(
                opcodeIndex=self._operator_codes.index(code),
                inputs=[tensor.number for tensor in inputs],
                outputs=[output.number],
                builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
                builtinOptions=options,
            )
        )

    def finish(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> bytes:
        self._graph.inputs = [tensor.number for tensor in inputs.values()]
        self._graph.outputs = [tensor.number for tensor in outputs.values()]
        for name, tensor in (inputs | outputs).items():
            self._graph.tensors[tensor.number].name = name
        codes = [
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
            for code in self._operator_codes
        ]
        model = schema.ModelT(
            version=3, operatorCodes=codes, subgraphs=[self._graph], buffers=self._buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _tensor(
        self, shape: list[int], dtype: str, encoding: Encoding | None, axis: int = 0, **fields: Any
    ) -> Tensor:
        tensor = schema.TensorT(
            shape=shape, type=getattr(schema.TensorType, dtype.upper()), **fields
        )
        if encoding:
            tensor.quantization = schema.QuantizationParametersT(
                scale=list(encoding.scales),
                zeroPoint=list(encoding.zero_points),
                quantizedDimension=axis,
            )
        self._graph.tensors.append(tensor)
        return Tensor(len(self._graph.tensors) - 1, shape, encoding)
