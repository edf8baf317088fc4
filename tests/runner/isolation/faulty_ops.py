"""A plug-in whose ops each have one of the mistakes that task=isolate is for."""

import numpy as np

from treadle import Init, NumpyOp, Parameter


class Squash(NumpyOp, name="squash"):
    """Correct."""

    def forward(self, inputs, weights, context):
        return 1 / (1 + np.exp(-inputs[0]))

    def backward(self, grad, inputs, output, weights, context):
        return [grad * output * (1 - output)], {}


class SigmoidTwice(Squash, name="sigmoid_twice"):
    def backward(self, grad, inputs, output, weights, context):
        again = self.forward([output], weights, context)
        return [grad * again * (1 - again)], {}


class Leaky(NumpyOp, name="leaky"):
    """Hides the padding by multiplying it with zero, which only works while the padding is finite."""

    def _mixing(self, context):
        mixing = np.eye(context.layout.rows)
        for run in context.layout.runs():
            mixing[run, run] += 0.5
        return mixing

    def forward(self, inputs, weights, context):
        return self._mixing(context) @ inputs[0]

    def backward(self, grad, inputs, output, weights, context):
        return [self._mixing(context).T @ grad], {}


class NextRow(NumpyOp, name="next_row"):
    """Reads past the end of each sequence."""

    def forward(self, inputs, weights, context):
        return np.roll(inputs[0], -1, 0)

    def backward(self, grad, inputs, output, weights, context):
        return [np.roll(grad, 1, 0)], {}


class OneWrongElement(NumpyOp, name="one_wrong_element"):
    """The gradient of one of its 600 weights is missing."""

    def parameters(self, inputs):
        return {"scale": Parameter((600,), Init("normal"))}

    def forward(self, inputs, weights, context):
        return inputs[0] * weights["scale"]

    def backward(self, grad, inputs, output, weights, context):
        real = context.layout.real
        scale = (grad[real] * inputs[0][real]).sum(0)
        scale[417] = 0
        return [grad * weights["scale"]], {"scale": scale}


class WrongShape(Squash, name="wrong_shape"):
    def forward(self, inputs, weights, context):
        return inputs[0][:, 1:]


class Raises(Squash, name="raises"):
    def backward(self, grad, inputs, output, weights, context):
        raise KeyError("oops")


class NanGradient(Squash, name="nan_gradient"):
    def backward(self, grad, inputs, output, weights, context):
        return [grad * np.nan], {}
