"""Elementary functions on vectors, within 1e-6. NaN in gives NaN out."""

import math

from ops.runtime.lanes import Vector, absolute, exponent, if_equal, if_less, inline, low_bits_as_exponent, mantissa

LOG2_E, LN2, ROOT2 = 1 / math.log(2), math.log(2), math.sqrt(2)
LN2_HIGH = 355 / 512  # has few bits, so that its multiples are exact
LN2_LOW = LN2 - LN2_HIGH
ROUNDER = 1.5 * 2**23 + 127  # adding it rounds to an integer, and leaves the biased exponent in the low bits
INFINITY, NAN, SMALLEST = math.inf, math.nan, 2.0**-126
ERF_LIMIT = 3.92  # beyond it, erf rounds to 1
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
WHOLE = 2.0**23  # from here on, every float32 is a whole number
PI = math.pi
PI_HIGH, PI_MIDDLE = 3.140625, 9.675025939941406e-4  # these have few bits, so that their multiples are exact
PI_LOW = PI - PI_HIGH - PI_MIDDLE
HALF_LOG_TAU = math.log(2 * PI) / 2
SMALLEST_EPS = 1e-37  # kernels take much less than this as zero


@inline
def clamp(x: Vector, low: float, high: float) -> Vector:
    x = if_less(x, low, low, x)
    return if_less(high, x, high, x)


@inline
def exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """`scale` and `rest` with exp(x) = scale * (1 + rest)."""
    rounded = x * LOG2_E + ROUNDER
    n = rounded - ROUNDER
    r = x - n * LN2_HIGH - n * LN2_LOW
    rest = r + r * r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))
    return low_bits_as_exponent(rounded), rest


@inline
def exp(x: Vector) -> Vector:
    scale, rest = exp_parts(clamp(x, -88.0, 89.0))
    return scale * (1.0 + rest)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


@inline
def tanh(x: Vector) -> Vector:
    scale, rest = exp_parts(clamp(x + x, -20.0, 20.0))
    less_one = scale * rest + (scale - 1.0)  # exp(2x) - 1, with no cancellation near zero
    return less_one / (less_one + 2.0)


@inline
def log_one_plus(x: Vector) -> Vector:
    """For x between -0.5 and 1."""
    s = x / (x + 2.0)
    z = s * s
    return s * (2.0 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * (2 / 13)))))))


@inline
def log(x: Vector) -> Vector:
    m, e = mantissa(x), exponent(x)
    result = log_one_plus(if_less(ROOT2, m, m * 0.5, m) - 1.0) + if_less(ROOT2, m, e + 1.0, e) * LN2
    result = if_less(x, INFINITY, result, x)
    return if_less(x, 0.0, NAN, if_less(x, SMALLEST, -INFINITY, result))


@inline
def relu(x: Vector) -> Vector:
    return if_less(x, 0.0, 0.0, x)


@inline
def softplus(x: Vector) -> Vector:
    return relu(x) + log_one_plus(exp(-absolute(x)))


@inline
def maximum(a: Vector, b: Vector) -> Vector:
    # Where neither is less, they are equal or one is NaN: their mean is right for both.
    return if_less(a, b, b, if_less(b, a, a, a * 0.5 + b * 0.5))


@inline
def minimum(a: Vector, b: Vector) -> Vector:
    return -maximum(-a, -b)


@inline
def above(a: Vector, b: Vector) -> Vector:
    """1 where a > b, else 0."""
    return if_less(b, a, 1.0, 0.0)


@inline
def power(a: Vector, b: Vector) -> Vector:
    """NaN for a negative `a`. Whole exponents that are written as numbers become multiplies, and never get here."""
    return if_less(absolute(b), SMALLEST, 1.0, exp(b * log(a)))


@inline
def erf_over_x(z: Vector) -> Vector:
    """erf(x) / x from z = x * x, up to ERF_LIMIT: a minimax fit, within 2e-8."""
    top = 1.12837915 + z * (
        0.190407267 + z * (0.0527488329 + z * (0.00376565252 + z * (0.000284883734 + z * 2.05008373e-06)))
    )
    bottom = 1.0 + z * (0.502076788 + z * (0.114109446 + z * (0.0149692874 + z * (0.00116254454 + z * 3.80917313e-05))))
    return top / bottom


@inline
def erf(x: Vector) -> Vector:
    x = clamp(x, -ERF_LIMIT, ERF_LIMIT)
    return clamp(x * erf_over_x(x * x), -1.0, 1.0)


@inline
def normal_cdf(x: Vector) -> Vector:
    """Within an absolute 2e-7."""
    inside = 0.5 + x * (0.5 / ROOT2) * erf_over_x(x * x * 0.5)
    return if_less(x, -ERF_LIMIT * ROOT2, 0.0, if_less(ERF_LIMIT * ROOT2, x, 1.0, inside))


@inline
def gelu_exact(x: Vector) -> Vector:
    return x * normal_cdf(x)


@inline
def gelu_slope(x: Vector) -> Vector:
    """One exponential serves the density and the tail (a classic five-term fit, within 1e-7)."""
    density, t = exp(x * x * -0.5) * NORMAL_PEAK, 1.0 / (1.0 + 0.2316419 * absolute(x))
    tail = density * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return if_less(x, 0.0, tail, 1.0 - tail) + x * density


@inline
def at_least(a: Vector, b: Vector) -> Vector:
    """1 where a >= b, else 0."""
    return if_less(b, a, 1.0, if_equal(a, b, 1.0, 0.0))


@inline
def sign(x: Vector) -> Vector:
    return if_less(x, 0.0, -1.0, if_less(0.0, x, 1.0, x))


@inline
def floor(x: Vector) -> Vector:
    size = (absolute(x) + WHOLE) - WHOLE
    nearest = if_less(x, 0.0, -size, size)
    return if_less(absolute(x), WHOLE, if_less(x, nearest, nearest - 1.0, nearest), x)


@inline
def log1p(x: Vector) -> Vector:
    return if_less(absolute(x), 0.4, log_one_plus(x), log(x + 1.0))


@inline
def shifted_sine(x: Vector, shift: float) -> Vector:
    """sin(x + shift * pi), within an absolute 1e-6 for |x| up to 10,000."""
    half_turns = floor(x * (1 / PI) + (shift + 0.5))
    removed = half_turns - shift
    r = clamp(x - removed * PI_HIGH - removed * PI_MIDDLE - removed * PI_LOW, -1.6, 1.6)
    z = r * r
    sine = r + r * z * (-1 / 6 + z * (1 / 120 + z * (-1 / 5040 + z * (1 / 362880 + z * (-1 / 39916800)))))
    return if_equal(floor(half_turns * 0.5) * 2.0, half_turns, sine, -sine)


@inline
def sin(x: Vector) -> Vector:
    return shifted_sine(x, 0.0)


@inline
def cos(x: Vector) -> Vector:
    return shifted_sine(x, 0.5)


@inline
def lgamma(x: Vector) -> Vector:
    """Stirling's series, after a shift by 4 for small arguments and a reflection for negative ones."""
    a = if_less(x, 0.0, 1.0 - x, x)
    z = if_less(a, 4.0, a + 4.0, a)
    skipped = if_less(a, 4.0, a * (a + 1.0) * (a + 2.0) * (a + 3.0), 1.0)
    w = 1.0 / (z * z)
    result = (z - 0.5) * log(z) - z + HALF_LOG_TAU + (1 / 12 + w * (-1 / 360 + w * (1 / 1260))) / z - log(skipped)
    return if_less(x, 0.0, log(PI / absolute(sin((x - floor(x + 0.5)) * PI))) - result, result)


@inline
def digamma(x: Vector) -> Vector:
    """The derivative of `lgamma`, by the same steps."""
    a = if_less(x, 0.0, 1.0 - x, x)
    z = if_less(a, 4.0, a + 4.0, a)
    skipped = if_less(a, 4.0, (a + a + 3.0) * (1.0 / (a * (a + 3.0)) + 1.0 / ((a + 1.0) * (a + 2.0))), 0.0)
    w = 1.0 / (z * z)
    result = log(z) - 0.5 / z - w * (1 / 12 + w * (-1 / 120 + w * (1 / 252))) - skipped
    angle = (x - floor(x + 0.5)) * PI
    return if_less(x, 0.0, result - cos(angle) / sin(angle) * PI, result)
