"""The learning rate, as a function of where training stands. It keeps no state, so resuming can't lose any."""

import math

from runner.training.config import ScheduleConfig


def rate_factor(config: ScheduleConfig, step: int, total_steps: int, epochs: float, drops: int) -> float:
    """What multiplies `optimizer.lr` once `step` steps, or `epochs` epochs, and `drops` plateaus are behind."""
    if step < config.warmup:
        return (step + 1) / config.warmup
    match config.name:
        case "constant":
            return 1.0
        case "cosine" | "linear":
            done = min(1.0, (step - config.warmup) / max(1, total_steps - config.warmup))
            left = 1 - done if config.name == "linear" else (1 + math.cos(math.pi * done)) / 2
            return config.floor + (1 - config.floor) * left
        case "step":
            power = epochs // config.every
        case "exponential":
            power = epochs
        case "plateau":
            power = drops
    return max(config.floor, math.pow(config.factor, power))
