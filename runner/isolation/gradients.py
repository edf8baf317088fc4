"""Gradients against central differences in float64."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array

STEP = 1e-6
DIRECTIONS = 2  # random ones: each tests every element of an array at once, however large it is
ELEMENTS = 6  # single ones: these still work where an array has so many kinks that each direction crosses one


@dataclass
class Comparison:
    error: float = 0.0
    worst: str = ""  # the array with that error
    probes: int = 0
    kinks: int = 0


def compare_gradients(
    function: Callable[[], Array],
    arrays: Mapping[str, Array],
    gradients: Mapping[str, Array],
    output_gradient: Array,
    tolerance: float,
    rng: np.random.Generator,
) -> Comparison:
    """`function` reads the float64 `arrays`, which are nudged in place and restored."""
    comparison = Comparison()
    centre = function()
    floor = gradient_floor(gradients)
    for name, gradient in gradients.items():
        array = arrays[name]
        original = arrays[name].copy()
        for direction, size in _probes(gradient.astype(np.float64), rng):
            slopes = []
            for step in (STEP, -STEP):
                array[...] = original + step * direction
                slopes.append(float(np.sum((function() - centre) * output_gradient)) / step)
            measured = (slopes[0] + slopes[1]) / 2
            scale = max(size, abs(measured), floor)
            comparison.probes += 1
            if not abs(slopes[0] - slopes[1]) <= min(tolerance, 1e-3) * scale + 1e-5 * scale:
                comparison.kinks += 1  # as with relu at zero, no derivative exists here
            elif (error := abs(float(np.sum(gradient * direction)) - measured) / scale) > comparison.error:
                comparison.error = error
                comparison.worst = name
        array[...] = original
    return comparison


def gradient_floor(gradients: Mapping[str, Array]) -> float:
    """Return the least that an error is divided by. A gradient that is truly zero still has float32's noise."""
    return max([1e-3, *(1e-2 * float(np.abs(gradient).max(initial=0)) for gradient in gradients.values())])


def _probes(gradient: Array, rng: np.random.Generator) -> Iterator[tuple[Array, float]]:
    """Directions, each with the size of slope that the gradient leads one to expect along it."""
    if gradient.size > ELEMENTS:
        for _ in range(DIRECTIONS):
            yield rng.standard_normal(gradient.shape), float(np.linalg.norm(gradient))
    if gradient.size:
        largest = int(np.abs(gradient).argmax())
        for index in {largest, *rng.choice(gradient.size, min(ELEMENTS, gradient.size), replace=False).tolist()}:
            direction = np.zeros(gradient.shape)
            direction.flat[index] = 1
            yield direction, abs(float(gradient.flat[largest]))
