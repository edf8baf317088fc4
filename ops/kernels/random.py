"""Keys for `lanes.uniform`, so that a random mask is a pure function of what names it."""

from ops.runtime.lanes import inline


@inline
def mix(key: int, value: int) -> int:
    key = (key ^ value) * 0x2545F4914F6CDD1D
    return key ^ (key >> 29)
