"""Vectors and small matrices as kernel values."""

import numpy as np
import pytest

import emberjit as ti
from support import Ints, assert_matches_python, floats, ints, mapped

pytestmark = pytest.mark.usefixtures("target")

vec2, vec3, vec4 = (ti.types.vector(length, ti.i32) for length in (2, 3, 4))


def array_of(element_shape, dtype):
    if not element_shape:
        return ti.types.ndarray(dtype, 1)
    make = ti.types.vector if len(element_shape) == 1 else ti.types.matrix
    return ti.types.ndarray(make(*element_shape, dtype), 1)


def assert_matches_numpy(function, reference, left_shape, right_shape):
    """Compares a func of two vectors or matrices with NumPy, one pair to a lane."""
    func = ti.func(function)
    a, b = floats((19, *left_shape)), floats((19, *right_shape), seed=1)
    expected = np.array(list(map(reference, a.astype(float), b.astype(float))))
    lefts, rights, results = (array_of(x.shape[1:], ti.f32) for x in (a, b, expected))

    @ti.kernel
    def apply(a: lefts, b: rights, out: results):
        for i in out:
            out[i] = func(a[i], b[i])

    out = np.zeros(expected.shape, np.float32)
    apply(a, b, out)
    np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(3,), (2, 3)], ids=str)
def test_arithmetic_is_per_element_and_scalars_broadcast(shape):
    def combine(a, b):
        return (2 - a) * b / 4 + abs(-a) ** 2 + 1 / (b * b + 1)

    assert_matches_numpy(combine, combine, shape, shape)


def test_functions_comparisons_and_casts_are_per_element():
    def combine(a, b):
        return ti.select(a < b, ti.sin(a), ti.max(b, 0.5)) + ti.cast(a, ti.i32) + b.cast(ti.i32)

    def reference(a, b):
        return np.where(a < b, np.sin(a), np.maximum(b, 0.5)) + np.trunc(a) + np.trunc(b)

    assert_matches_numpy(combine, reference, (2, 2), (2, 2))


@pytest.mark.parametrize("shapes", [((2, 3), (3, 4)), ((2, 3), (3,)), ((2,), (2, 3))], ids=str)
def test_the_matrix_product_takes_a_vector_on_either_side(shapes):
    def product(a, b):
        return a @ b

    assert_matches_numpy(product, product, *shapes)


def test_products_of_vectors():
    def products(a, b):
        return a.outer_product(a.cross(b) + a.dot(b))

    assert_matches_numpy(products, lambda a, b: np.outer(a, np.cross(a, b) + a @ b), (3,), (3,))


def test_a_cross_product_in_the_plane_is_a_scalar():
    def cross(a, b):
        return a.cross(b)

    assert_matches_numpy(cross, lambda a, b: a[0] * b[1] - a[1] * b[0], (2,), (2,))


def test_norms_take_an_optional_epsilon():
    def norms(a, _):
        plain = ti.Vector([a.norm_sqr(), a.norm(), a.norm_inv(), a.normalized()[1]])
        return plain + 10 * ti.Vector([0, a.norm(2), a.norm_inv(2), a.normalized(2)[1]])

    def reference(a, _):
        square, norm = a @ a, np.linalg.norm(a)
        padded = [0, (square + 2) ** 0.5, (square + 2) ** -0.5, a[1] / (norm + 2)]
        return np.array([square, norm, 1 / norm, a[1] / norm]) + 10 * np.array(padded)

    assert_matches_numpy(norms, reference, (3,), (3,))


def test_summaries_of_a_matrix():
    def summaries(a, b):
        tests = (a > 3).any() * 2 + (a > -3).all()
        return ti.Vector([a.sum(), a.min(), a.max(), (a @ b.transpose()).trace(), tests])

    def reference(a, b):
        return [a.sum(), a.min(), a.max(), (a @ b.T).trace(), (a > 3).any() * 2 + (a > -3).all()]

    assert_matches_numpy(summaries, reference, (2, 3), (2, 3))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_inverse_and_determinant(size):
    def invert(a, _):
        m = a / 8 + 2 * ti.Matrix.identity(ti.f32, size)
        return m.inverse() + m.determinant()

    def reference(a, _):
        m = a / 8 + 2 * np.eye(size)
        return np.linalg.inv(m) + np.linalg.det(m)

    assert_matches_numpy(invert, reference, (size, size), (1,))


def test_slices_are_read_and_assigned():
    def rearrange(a, b):
        m = a
        m[0, :] = m[:, 2]
        m[1:, :2] = b
        m[2, ::2] += b[:, 1]
        return m

    def reference(a, b):
        a[0, :] = a[:, 2].copy()
        a[1:, :2] = b
        a[2, ::2] += b[:, 1]
        return a

    assert_matches_numpy(rearrange, reference, (3, 3), (2, 2))


def test_swizzles_are_read_and_assigned():
    @ti.kernel
    def rearrange(given: vec4) -> vec4:
        v = given
        v.xy = v.yx
        v.b += v.q * 10
        return v + v.wwzx * 100

    assert list(rearrange(vec4(1, 2, 3, 4))) == [402, 401, 4343, 204]


def test_assignment_copies_and_reads_its_whole_right_side_first():
    @ti.kernel
    def rotate(given: vec2) -> vec4:
        v = given
        before = v
        v = ti.Matrix([[0, -1], [1, 0]]) @ v
        before[0] += 100
        x, y = v
        return ti.Vector([x, y, before.x, before.y])

    assert list(rotate(vec2(1, 2))) == [-2, 1, 101, 2]


def test_constructors_fill_broadcast_and_concatenate():
    rows = ti.types.matrix(6, 3, ti.i32)

    @ti.kernel
    def build(x: ti.i32) -> rows:
        m = ti.Matrix.zero(ti.i32, 6, 3)
        m[0, :] = ti.Vector.one(ti.i32, 3)
        m[1, :] = ti.Vector.unit(3, 1, ti.i32)
        m[2, :] = vec3(x)
        m[3, :] = vec3(vec2(x, 8), 9)
        m[4, :] = ti.Vector([x * k for k in range(m.m)])
        m[5, 0] = m.n + len(vec2(0)) * 10
        return m

    expected = [[1, 1, 1], [0, 1, 0], [7, 7, 7], [7, 8, 9], [0, 7, 14], [26, 0, 0]]
    assert build(7).to_numpy().tolist() == expected


def test_a_literal_promotes_its_entries_unless_given_a_type():
    @ti.func
    def first_entries(x):
        promoted = ti.Vector([1, 0.5])
        whole = ti.Vector([1, x], dt=ti.i32)
        promoted[0] = x
        return promoted[0] * 100 + whole[1]

    assert mapped(first_entries, np.float32([2.5])).tolist() == [252]


def test_each_lane_indexes_its_own_vector_at_run_time():
    def shuffle(x):
        v = ti.Vector([x, 10, 20, 30, 40])
        v[x % 5] += 3
        if x % 2:
            v[x // 3 % 5] = v[x % 4] * 2
        total = 0
        for k in range(x % 6):
            total = total * 7 + v[k]
        return total

    def reference(x):
        v = [x, 10, 20, 30, 40]
        v[x % 5] += 3
        if x % 2:
            v[x // 3 % 5] = v[x % 4] * 2
        return sum(v[k] * 7 ** (x % 6 - 1 - k) for k in range(x % 6))

    assert_matches_python(shuffle, reference)


def test_each_lane_indexes_its_own_matrix_at_run_time():
    def mark(x):
        m = ti.Matrix([[1, 2, 3], [4, 5, 6]])
        m[x % 2, x % 3] = 0
        return m[1, x // 2 % 3] * 100 + m.sum()

    def reference(x):
        m = np.array([[1, 2, 3], [4, 5, 6]])
        m[x % 2, x % 3] = 0
        return m[1, x // 2 % 3] * 100 + m.sum()

    assert_matches_python(mark, reference)


def test_each_lane_can_sort_a_local_array():
    vec8 = ti.types.vector(8, ti.i32)

    @ti.kernel
    def sort_rows(rows: ti.types.ndarray(vec8, 1), lengths: Ints):
        for i in rows:
            v = rows[i]
            for j in range(1, lengths[i]):
                k = j
                while k > 0 and v[k - 1] > v[k]:
                    v[k - 1], v[k] = v[k], v[k - 1]
                    k -= 1
            rows[i] = v

    rows, lengths, expected = ints((35, 8)), ints(35, 0, 9), ints((35, 8))
    sort_rows(rows, lengths)
    for row, length in zip(expected, lengths, strict=True):
        row[:length].sort()
    np.testing.assert_array_equal(rows, expected)


def test_a_matrix_is_passed_and_returned_by_value():
    mat23 = ti.types.matrix(2, 3, ti.f32)

    @ti.kernel
    def scale(m: mat23, factors: vec2) -> mat23:
        return ti.Matrix([[factors.x, 0], [0, factors.y]]) @ m

    result = scale(ti.Matrix([[1, 2, 3], [4, 5, 6.5]]), ti.Vector([10, -2]))
    assert result.to_numpy().tolist() == [[10, 20, 30], [-8, -10, -13]]
    assert result[1, 2] == -13


def test_rows_can_be_iterated_and_assigned_at_a_run_time_index():
    @ti.kernel
    def replace_row(i: ti.i32, flag: ti.i32) -> ti.types.vector(2, ti.i32):
        m = ti.Matrix([[1, 2], [3, 4]])
        m[i, :] = 0 if flag else ti.Vector([10, 20])
        return ti.Vector([row @ row for row in m])

    assert replace_row(1, 0).to_list() == [5, 500]
    assert replace_row(0, 1).to_list() == [0, 25]
