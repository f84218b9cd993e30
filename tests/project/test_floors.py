import runpy

import pytest


@pytest.mark.parametrize(
    ("path", "included", "is_allowed"),
    [
        ("src/cpu/simd/a.h", "graph/graph.h", True),
        ("src/core/a.cc", "dunnock/tensor.h", True),
        ("src/graph/a.cc", "firmware/softmax.h", True),
        ("src/graph/ops/a.cc", "passes/normalize.h", False),
        ("src/mcu/a.cc", "cpu/engine.h", False),
        ("firmware/a.h", "dunnock/tensor.h", False),
        ("include/dunnock/a.h", "core/shape.h", False),
        ("cli/a.cc", "tests/support/shared.h", False),
    ],
)
def test_includes_point_down(root, tmp_path, path, included, is_allowed):
    faults = runpy.run_path(root / "scripts/check_floors.py")["faults"]
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f'#include "{included}"\n')
    assert len(list(faults(tmp_path))) == (0 if is_allowed else 1)
