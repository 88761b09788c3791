"""A guard is told of what NumPy and PyTorch do to the memory that it watches, by any route."""

import contextlib
import copy
import math
import pickle
import threading
import warnings

import numpy as np
import pytest
from numpy import array as imported_array  # noqa: F401

import emberjit as ti
from emberjit import _observer
from emberjit._guard import Guard, Scalar
from emberjit._memory import Memory


@contextlib.contextmanager
def guarding(array):
    watched, accesses = Memory.of(array), []
    guard = Guard(watched.overlaps, accesses.append)
    guard.start()
    try:
        yield accesses
    finally:
        guard.stop()


def effects(source, x, **names):
    """Which of "reads", "writes", "copies" and "escapes" a statement is seen to do to `x`."""
    names |= globals() | {"x": x, "y": np.zeros(4, np.float32), "early": x[1:]}
    code, memory = compile(source, "<test>", "exec"), Memory.of(x)
    for _ in range(100):  # so that the interpreter has specialised its calls
        exec(code, names)
    with guarding(x) as accesses:
        exec(code, names)
    found = set()
    for access in accesses:
        if any(map(memory.overlaps, access.read)):
            found.add("escapes" if access.escapes else "copies" if access.is_copy else "reads")
        if any(map(memory.overlaps, access.written)):
            found.add("writes")
    return found


NUMPY = {
    "writes": """
        x[:] = 0; x[1] = 0; x.fill(0); np.copyto(x, y); x[...] = y; early[0] = 0; np.abs(y, out=x);
        np.abs(y, x); np.asarray(x)[0] = 0; np.dot(np.eye(4, dtype='f'), y, x); x.view('u1')[0] = 0
    """,
    "reads writes": """
        np.clip(x, -1, 1, out=x); x.clip(-1, 1, x); x *= 1; np.add(x, 0, x); x[y > 1] = 0;
        np.nan_to_num(x, copy=False); np.putmask(x, y > 1, 0); np.place(x, y > 1, 0); x.sort();
        np.add.at(x, [0], 0); np.copyto(x, y, where=y > 1); np.put(x, [], []); early += 0;
        np.add(y, y, out=x, where=y > 1)
    """,
    "copies": """
        x.copy(); np.array(x); imported_array(x); np.copy(x); copy.copy(x); copy.deepcopy(x);
        y[:] = x; np.copyto(y, x); x.astype('d'); np.asarray(x, 'd'); np.array([x]); ti.Vector(x);
        np.float64(x)
    """,
    "reads": """
        x + 1; -x; x > 1; x == y; x**2; np.float32(2) * x; np.where(y > 0, x, y); np.sort(y + x);
        np.concatenate([x, y]); np.eye(4) @ x; np.eye(4).dot(x); x[[0]]; np.isnan(early);
        np.einsum('i,i->i', x, y); np.interp(x, [0, 1], [0, 1]); np.cumsum(x); np.round(x)
    """,
    "escapes reads writes": "x.flat[:] = 0",
    "escapes": """
        x[0]; early[0]; x.max(); np.max(x); np.mean(x); x.any(); x.item(0); x.tolist(); max(x);
        float(x[:1].reshape(())); bool(x[:1]); np.linalg.norm(x); x @ y; np.count_nonzero(x);
        x.tobytes(); memoryview(x); x.flat[0]; np.asarray(x).sum(); np.ndarray.max(x);
        np.where(x); np.argwhere(x); x[y > 1];
        x.compress([0]); np.any(x); np.sum(x); pickle.dumps(x); np.argmax(x); a, b, c, d = x;
        x.ctypes
    """,
    "": """
        x[1:]; x.shape; len(x); x.T; x.reshape(2, 2); np.asarray(x); x.ravel(); str(x); repr(x);
        np.zeros_like(x); np.shares_memory(x, y); y.max(); x.astype('f', copy=False); f'{x}';
        np.asarray(type('Holder', (), {'__array__': lambda *_, x=x, **__: x})())
    """,
}
TORCH = {
    "writes": "x.zero_(); x.fill_(0); x[0] = 0; x.copy_(t); torch.abs(t, out=x); x.numpy()[:] = 0",
    "reads writes": """
        x.clamp_(-1, 1); x *= 1; x[t > 1] = 0; early.nan_to_num_(); x.data.relu_();
        torch.nn.functional.hardtanh(x, inplace=True); torch.clamp(x, -1, 1, out=x);
        torch.ops.aten.abs_.default(x); np.clip(x.numpy(), 0, 1, out=x.numpy())
    """,
    "copies": "x.clone(); t.copy_(x); t[:] = x; x.double(); x.bfloat16().to(x); x.numpy().copy()",
    "reads": "x + 1; x.max(); x.sort(); torch.cat([x, t]); x.isnan().any()",
    "escapes": """
        x.nonzero(); x[t > 1]; x[0].item(); float(x[0]);
        bool(early[0]); x.tolist(); torch.equal(x, t)
    """,
    "": """
        x[0]; x.shape; x.size(); x.view(2, 2); x.detach(); x.numpy(); x.cpu(); x.to(t); str(x);
        x.unbind(); torch.zeros_like(x); x.is_contiguous()
    """,
}


def statements(table):
    return [(text.strip(), kinds) for kinds, texts in table.items() for text in texts.split(";")]


def is_as_expected(found, expected):
    """A function that NumPy builds from several may do more than its name says, but never less."""
    extra = found - set(expected.split())
    return set(expected.split()) <= found and extra <= ({"reads"} if "escapes" in found else set())


@pytest.mark.parametrize(("source", "expected"), statements(NUMPY))
def test_numpy(source, expected):
    found = effects(source, np.zeros(4, np.float32))
    assert is_as_expected(found, expected), found


@pytest.mark.parametrize(("source", "expected"), statements(TORCH))
def test_torch(source, expected):
    torch = pytest.importorskip("torch")
    found = effects(source, torch.zeros(4), torch=torch, t=torch.zeros(4))
    assert is_as_expected(found, expected), found


def test_a_view_of_an_ndarray_and_of_its_element():
    ti.init(arch=ti.cpu)
    x = ti.Vector.ndarray(2, ti.f32, 3)
    view, element = np.asarray(x), x[1]
    with guarding(x) as accesses:
        view[0] = element.y
    assert [(len(x.read), len(x.written), x.escapes) for x in accesses] == [(1, 0, 1), (0, 1, 0)]


def test_only_the_elements_that_an_index_selects_count():
    x = np.zeros(4, np.float32)
    with guarding(x) as accesses:
        x[1:3] = x[3]
    assert (accesses[0].read, accesses[1].written) == ([Memory.of(x[3, ...])], [Memory.of(x[1:3])])


def test_a_number_that_stands_for_an_array():
    number = type("Number", (Scalar, float), {})(2)
    number.cell = np.array(2.0)
    with guarding(number.cell) as accesses:
        assert (math.sqrt(4.0), math.fabs(number), np.isnan(number)) == (2, 2, False)
    assert [(x.operation, x.escapes) for x in accesses] == [("fabs", True), ("isnan", True)]


def test_other_threads_are_seen_and_hidden_code_is_not():
    x = np.zeros(4)
    with guarding(x) as accesses:
        with _observer.suspended():
            x.max()
        thread = threading.Thread(target=x.fill, args=[0])
        thread.start()
        thread.join()
    assert [access.operation for access in accesses] == ["fill"]


def test_numpy_works_as_before_and_is_left_as_it_was():
    before = dict(vars(np.ndarray)), dict(vars(np.ufunc)), np.ufunc.__flags__, hash(np.array)
    x = np.arange(4.0)
    with guarding(x), guarding(x):
        assert hash(np.array) == before[-1]
        assert pickle.loads(pickle.dumps(np.array)) is np.array
        assert list(np.ma.array(x, mask=x > 1)[:2]) == list(copy.copy(x))[:2] == [0, 1]
        with pytest.raises(IndexError):
            x[4]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            np.log(x)
        assert [warning.filename for warning in caught] == [__file__]
        assert type("Mine", (np.float32,), {})(2) == np.int8(2) == pickle.loads(pickle.dumps(x[2]))
        grown = np.zeros(2)
        grown.resize(3)
    assert before[:2] == (dict(vars(np.ndarray)), dict(vars(np.ufunc)))
    assert np.ufunc.__flags__ & 1 << 11 == before[2] & 1 << 11  # it has vectorcall
    with pytest.raises(TypeError, match="immutable"):
        np.ndarray.max = None
