"""The ops. Importing this package registers them in `OPS`."""

from ops.layers import (  # noqa: F401
    batch_norm,
    concat,
    conv1d,
    conv2d,
    crf,
    cross_entropy,
    dense,
    dropout,
    embedding,
    flatten,
    formula,
    layer_norm,
    pool,
    pool2d,
    recurrence,
    recursion,
    regression,
    softmax,
)
from ops.layers.base import OPS

__all__ = ["OPS"]
