"""GLSL's types and functions, transforms and complex numbers, for kernels and for Python."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from emberjit import _native
from emberjit._annotations import Template
from emberjit._definition import func, pyfunc
from emberjit._matrix import Matrix, Vector
from emberjit._native import (
    acos,
    asin,
    atan2,
    ceil,
    clz,
    cos,
    exp,
    ffs,
    floor,
    isinf,
    isnan,
    log,
    max,
    min,
    popcnt,
    pow,
    round,
    select,
    sin,
    sqrt,
    tan,
    tanh,
)

__all__ = [  # noqa: RUF022
    "e", "inf", "nan", "pi",
    "vec2", "vec3", "vec4", "ivec2", "ivec3", "ivec4", "uvec2", "uvec3", "uvec4",
    "mat2", "mat3", "mat4",
    "acos", "asin", "atan2", "ceil", "clz", "cos", "exp", "floor", "isinf", "isnan", "log", "max",
    "min", "popcnt", "pow", "round", "sin", "sqrt", "tan", "tanh",
    "ffs", "fns",
    "clamp", "degrees", "fract", "log2", "mix", "mod", "radians", "sign", "smoothstep", "step",
    "cross", "distance", "dot", "length", "normalize", "reflect", "refract", "vdir",
    "determinant", "eye", "inverse",
    "rot_by_axis", "rot_yaw_pitch_roll", "rotation2d", "rotation3d", "scale", "translate",
    "cconj", "cdiv", "cexp", "cinv", "clog", "cmul", "cpow", "csqrt",
]  # fmt: skip

if TYPE_CHECKING:
    vec2: TypeAlias = _native._Shaped[float, Literal[2]]
    vec3: TypeAlias = _native._Shaped[float, Literal[3]]
    vec4: TypeAlias = _native._Shaped[float, Literal[4]]
    ivec2: TypeAlias = _native._Shaped[int, Literal[2]]
    ivec3: TypeAlias = _native._Shaped[int, Literal[3]]
    ivec4: TypeAlias = _native._Shaped[int, Literal[4]]
    uvec2: TypeAlias = _native._Shaped[int, Literal[2]]
    uvec3: TypeAlias = _native._Shaped[int, Literal[3]]
    uvec4: TypeAlias = _native._Shaped[int, Literal[4]]
    mat2: TypeAlias = _native._Shaped[float, Literal[2], Literal[2]]
    mat3: TypeAlias = _native._Shaped[float, Literal[3], Literal[3]]
    mat4: TypeAlias = _native._Shaped[float, Literal[4], Literal[4]]
else:
    vec2, vec3, vec4 = (_native.shaped_type(float, n) for n in (2, 3, 4))
    ivec2, ivec3, ivec4 = (_native.shaped_type(int, n) for n in (2, 3, 4))
    uvec2, uvec3, uvec4 = (_native.shaped_type(_native.default_unsigned(), n) for n in (2, 3, 4))
    mat2, mat3, mat4 = (_native.shaped_type(float, n, n) for n in (2, 3, 4))


@pyfunc
def mix(x: Any, y: Any, a: Any) -> Any:
    """The blend that is x where a is 0, and y where a is 1."""
    return x * (1.0 - a) + y * a


@pyfunc
def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    """The value nearest to x between two bounds."""
    return min(max(x, xmin), xmax)


@pyfunc
def step(edge: Any, x: Any) -> Any:
    """1.0 where x has reached the edge, else 0.0."""
    return select(x >= edge, 1.0, 0.0)


@pyfunc
def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """A cubic that rises from 0 at edge0 to 1 at edge1, and is level outside them."""
    t = clamp((x - edge0) / (edge1 - edge0), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


@pyfunc
def sign(x: Any) -> Any:
    """-1.0, 0.0 or 1.0."""
    return step(0, x) - step(x, 0)


@pyfunc
def fract(x: Any) -> Any:
    """How far x is above its floor."""
    return x - floor(x)


@pyfunc
def mod(x: Any, y: Any) -> Any:
    """The remainder, as a float with the sign of y."""
    return 1.0 * x % y


@pyfunc
def log2(x: Any) -> Any:
    """The logarithm to base 2."""
    return log(x) / log(2.0)


@pyfunc
def degrees(x: Any) -> Any:
    """An angle in radians, in degrees."""
    return x * (180 / pi)


@pyfunc
def radians(x: Any) -> Any:
    """An angle in degrees, in radians."""
    return x * (pi / 180)


@pyfunc
def dot(x: Any, y: Any) -> Any:
    """The dot product."""
    return x.dot(y)


@pyfunc
def cross(x: Any, y: Any) -> Any:
    """The cross product, which is a scalar in two dimensions."""
    return x.cross(y)


@pyfunc
def length(x: Any) -> Any:
    """The Euclidean norm."""
    return x.norm()


@pyfunc
def distance(x: Any, y: Any) -> Any:
    """The Euclidean distance between two points."""
    return length(x - y)


@pyfunc
def normalize(v: Any) -> Any:
    """The unit vector along v."""
    return v.normalized()


@pyfunc
def reflect(x: Any, n: Any) -> Any:
    """The direction x, after it bounces off a surface with the unit normal n."""
    return x - 2.0 * x.dot(n) * n


@pyfunc
def refract(x: Any, n: Any, eta: Any) -> Any:
    """The unit direction x, after it crosses a surface whose unit normal n faces it.

    `eta` is the index of refraction before over that after. Total reflection gives zero.
    """
    along = x.dot(n)
    across = eta * (x - along * n)
    square = 1.0 - eta * eta * (1.0 - along * along)
    return step(0, square) * (across - sqrt(max(square, 0.0)) * n)


@pyfunc
def vdir(ang: Any) -> Any:
    """The unit vector at an angle from the x axis."""
    return Vector([cos(1.0 * ang), sin(1.0 * ang)])


@pyfunc
def eye(n: Template) -> Any:
    """The n by n identity."""
    return Matrix.identity(float, n)


@pyfunc
def determinant(m: Any) -> Any:
    """The determinant, up to 12x12."""
    return m.determinant()


@pyfunc
def inverse(mat: Any) -> Any:
    """The inverse, up to 12x12."""
    return mat.inverse()


@pyfunc
def _affine(linear: Any, shift: Any) -> Any:
    rows = [[linear[i, 0], linear[i, 1], linear[i, 2], shift[i]] for i in range(3)]
    return Matrix([rows[0], rows[1], rows[2], [0.0, 0.0, 0.0, 1.0]])


@pyfunc
def translate(dx: Any, dy: Any, dz: Any) -> Any:
    """The 4x4 transform that moves a point."""
    return _affine(eye(3), Vector([dx, dy, dz]))


@pyfunc
def scale(sx: Any, sy: Any, sz: Any) -> Any:
    """The 4x4 transform that stretches each axis."""
    return _affine(Matrix([[sx, 0, 0], [0, sy, 0], [0, 0, sz]]), vec3(0))


@pyfunc
def rotation2d(ang: Any) -> Any:
    """The 2x2 rotation, anticlockwise."""
    c, s = vdir(ang)
    return Matrix([[c, -s], [s, c]])


@pyfunc
def rot_by_axis(axis: Any, ang: Any) -> Any:
    """The 4x4 rotation, clockwise as seen from the tip of the axis."""
    c, s = vdir(ang)
    u = normalize(axis)
    turn = Matrix([[0, u.z, -u.y], [-u.z, 0, u.x], [u.y, -u.x, 0]])
    return _affine(c * eye(3) + s * turn + (1 - c) * u.outer_product(u), vec3(0))


@pyfunc
def rot_yaw_pitch_roll(yaw: Any, pitch: Any, roll: Any) -> Any:
    """The 4x4 rotation about y, then x, then z, each as in `rot_by_axis`."""
    x, y, z = vec3(1, 0, 0), vec3(0, 1, 0), vec3(0, 0, 1)
    return rot_by_axis(z, roll) @ rot_by_axis(x, pitch) @ rot_by_axis(y, yaw)


@pyfunc
def rotation3d(ang_x: Any, ang_y: Any, ang_z: Any) -> Any:
    """The 4x4 rotation with yaw `ang_z`, pitch `ang_x` and roll `ang_y`."""
    return rot_yaw_pitch_roll(ang_z, ang_x, ang_y)


@pyfunc
def cconj(z: Any) -> Any:
    """The conjugate. A complex number is a vector of its real and imaginary parts."""
    return Vector([1.0 * z[0], -z[1]])


@pyfunc
def cmul(z1: Any, z2: Any) -> Any:
    """The complex product."""
    return Vector([cconj(z1).dot(z2), cconj(z1).cross(z2)])


@pyfunc
def cinv(z: Any) -> Any:
    """The complex reciprocal."""
    return cconj(z) / z.norm_sqr()


@pyfunc
def cdiv(z1: Any, z2: Any) -> Any:
    """The complex quotient."""
    return cmul(z1, cconj(z2)) / z2.norm_sqr()


@pyfunc
def cexp(z: Any) -> Any:
    """The complex exponential."""
    return exp(z[0]) * vdir(z[1])


@pyfunc
def _phase(z: Any) -> Any:
    return atan2(1.0 * z[1], 1.0 * z[0])


@pyfunc
def clog(z: Any) -> Any:
    """The principal logarithm."""
    return Vector([0.5 * log(z.norm_sqr()), _phase(z)])


@pyfunc
def cpow(z: Any, n: Any) -> Any:
    """The principal value of z to a real power. Every power of zero is zero."""
    return (z.norm() ** (1.0 * n) if z.norm() != 0 else 0.0) * vdir(n * _phase(z))


@pyfunc
def csqrt(z: Any) -> Any:
    """The principal square root."""
    return sqrt(z.norm()) * vdir(0.5 * _phase(z))


def _as_integer(name: str, value: Any, dtype: Any) -> Any:
    if value.dtype in (_native.f16, _native.f32, _native.f64):
        raise TypeError(f"fns needs an integer for `{name}`, but got {value.dtype}")
    return _native.cast(value, dtype)


@func
def fns(mask: Any, base: Any, offset: Any) -> Any:
    """The place of set bit number `abs(offset)` in a u32, counted from the place `base` upward, or
    downward if `offset` is negative. An offset of 0 asks for `base` itself. If there is no such
    bit, the result is 0xFFFFFFFF. It works in kernels only."""
    start, steps = (
        _as_integer("base", base, _native.u32),
        _as_integer("offset", offset, _native.i32),
    )
    own = _native.cast(start < 32, _native.u32) << (start & 31)
    below = _native.sub(own, _native.u32(1))
    searched = select(steps > 0, ~below, select(steps < 0, below | own, own))
    bits = _as_integer("mask", mask, _native.u32) & searched
    # How many set bits lie below the wanted one.
    skipped = select(steps < 0, popcnt(bits) + min(steps, 0), max(steps, 1) - 1)
    exists = (skipped >= 0) & (skipped < popcnt(bits))
    place = _native.zero(bits)
    for width in _native.static((16, 8, 4, 2, 1)):  # a binary search
        in_lower = popcnt(bits >> place & _native.u32(2**width - 1))
        is_higher = skipped >= in_lower
        place += _native.cast(select(is_higher, width, 0), _native.u32)
        skipped -= select(is_higher, in_lower, 0)
    return select(exists, place, _native.u32(2**32 - 1))
