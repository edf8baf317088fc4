"""What the backward pass has to do, noted while the forward pass is built."""

from collections.abc import Callable

from ops.base.arrays import Array
from ops.plan.value import Value


class Tape:
    def __init__(self) -> None:
        self._rules: list[tuple[Value, Callable[[Array], None]]] = []
        self._with_gradient: list[Value] = []

    def record(self, output: Value, rule: Callable[[Array], None]) -> None:
        self._rules.append((output, rule))

    def give_gradient(self, value: Value, buffer: Array) -> None:
        value.gradient = buffer
        self._with_gradient.append(value)

    def forget_gradients(self) -> None:
        for value in self._with_gradient:
            value.gradient = None
        self._with_gradient.clear()

    def replay(self, spent: Callable[[Array | None], None]) -> None:
        """Run, last first, the rule of each value that a gradient has reached. `spent` hears of each gradient's end."""
        last = {output: index for index, (output, _) in reversed(list(enumerate(self._rules)))}
        for index, (output, rule) in reversed(list(enumerate(self._rules))):
            if output.gradient is not None and output.requires_grad:
                rule(output.gradient)
            if last[output] == index:
                spent(output.gradient)
