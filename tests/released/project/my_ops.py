from dataclasses import dataclass

import numpy as np

import treadle


@dataclass(frozen=True, kw_only=True)
class Leaky(treadle.NumpyOp, name="released_leaky"):
    """A leaky ReLU with a learned slope for each feature."""

    slope: float = treadle.option("The slope at the start.", default=0.1)

    def parameters(self, inputs):
        return {"slope": treadle.Parameter((inputs[0].width,), treadle.Init("constant", value=self.slope))}

    def forward(self, inputs, weights, context):
        return np.where(inputs[0] > 0, inputs[0], inputs[0] * weights["slope"])

    def backward(self, grad, inputs, output, weights, context):
        x, real = inputs[0], context.layout.real
        return [grad * np.where(x > 0, 1, weights["slope"])], {"slope": (grad * np.minimum(x, 0))[real].sum(0)}
