import numpy as np
import pytest

import dunnock
from dunnock.testing import (
    Encoding,
    activation,
    assert_exact,
    bias,
    check_kernel,
    operator_model,
    weights,
)

DENSE = [activation(4, 64), weights(19, 64), bias(19)]


def dense_in_float(x, w, b):
    return x @ w.T + b


def dense_kernel(rounded):
    def kernel(x, w, b, output):
        sums = (x.codes.astype(np.int32) - x.zero_point) @ w.codes.T + b.codes
        steps = rounded(sums * (x.scale * w.scale) / output.scale)
        return np.clip(steps + output.zero_point, -128, 127)

    return kernel


def test_an_exact_kernel_passes():
    result = check_kernel(DENSE, dense_in_float, dense_kernel(np.rint), values=20_000)
    assert result
    assert result.values_checked >= 20_000


def test_a_wrong_tie_rule_is_named():
    with pytest.raises(AssertionError, match=r"values differ.*seed 5.*matches"):
        kernel = dense_kernel(lambda steps: np.floor(steps + 0.5))
        assert_exact(DENSE, dense_in_float, kernel, seed=5, values=20_000)


def test_a_float32_function_leaves_near_ties_open():
    def in_float32(*operands):
        return dense_in_float(*(operand.astype(np.float32) for operand in operands))

    assert_exact(DENSE, in_float32, dense_kernel(np.rint), values=20_000)


def test_shared_and_fixed_encodings():
    pair = [activation(3, 50), activation(3, 50)]

    def maximum(a, b, output):
        return np.maximum(a.codes, b.codes)

    assert check_kernel(pair, np.maximum, maximum, same_encoding=True, values=1)
    assert not check_kernel(pair, np.maximum, maximum, values=1)

    def tanh(x, output):
        return np.minimum(np.rint(128 * np.tanh(x.scale * (x.codes - float(x.zero_point)))), 127)

    assert_exact(pair[:1], np.tanh, tanh, output=Encoding(1 / 128, 0), values=1)


@pytest.mark.parametrize(
    ("returned", "message"),
    [(np.zeros(5), "shape"), (np.full((4, 19), 256), "256"), (np.full((4, 19), 0.5), "0.5")],
)
def test_what_is_not_codes_fails(returned, message):
    with pytest.raises(AssertionError, match=message):
        check_kernel(DENSE, dense_in_float, lambda *_: returned)


def test_a_check_of_nothing_is_refused():
    with pytest.raises(dunnock.Error, match="third operand"):
        check_kernel([bias(3)], np.negative, lambda x, output: x.codes)


def test_one_of_dunnocks_own_operators():
    model = operator_model("Conv", (1, 8, 8, 3), (16, 3, 3, 3), padding=1, stride=(2, 2))
    assert model.outputs[0].shape == (1, 4, 4, 16)
