"""The usual image networks come through from_torch, and then quantize and verify."""

import numpy as np
import pytest

import dunnock

torch = pytest.importorskip("torch")
models = pytest.importorskip("torchvision.models")

SIZE = 48
NETWORKS = {
    "mobilenet_v2": lambda: models.mobilenet_v2(width_mult=0.35),
    "mobilenet_v3": models.mobilenet_v3_small,
    "efficientnet_b0": models.efficientnet_b0,
    "resnet18": models.resnet18,
    "shufflenet_v2": models.shufflenet_v2_x0_5,
    "squeezenet": models.squeezenet1_1,
    "vit": lambda: models.VisionTransformer(SIZE, 8, 2, 2, 32, 64),
}


def with_varied_outputs(module, x):
    """As they are initialized, these networks give nearly the same for any input."""
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = None
        if isinstance(part, torch.nn.Linear):
            part.reset_parameters()
    with torch.no_grad():
        module.train()(x)
    return module.eval()


@pytest.mark.parametrize("name", NETWORKS)
def test_network(name):
    torch.manual_seed(0)
    x = torch.randn(8, 3, SIZE, SIZE)
    module = with_varied_outputs(NETWORKS[name](), x)
    with torch.no_grad():
        expected = module(x).numpy()
    tolerance = 1e-4 * np.ptp(expected)
    assert np.abs(expected[0] - expected[1]).max() > 100 * tolerance

    model = dunnock.from_torch(module, x[:1])
    np.testing.assert_allclose(model(x.numpy()), expected, rtol=0, atol=tolerance)
    report = model.quantize("int8", x).verify(samples=1)
    assert report.values_checked > 0
    assert report.mismatches == 0
