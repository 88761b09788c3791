"""Kernels as functions in PyTorch's autograd.

A field or an ndarray that such a kernel writes is state, which PyTorch cannot see. So each call
also gives a hidden tensor, its *token*, which the next call that uses that state takes. Autograd
then runs the calls' gradients in reverse order, and the state's own `grad` carries the values.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from emberjit import _native, _observer
from emberjit._autograd import gradient_of
from emberjit._caller import caller
from emberjit._errors import ArgumentError
from emberjit._native import HeldLaunch, Storage
from emberjit._ndarray import import_torch, ndarray, read
from emberjit._observer import Uses
from emberjit.ad._derivatives import has_floats, name_of, stored_derivative
from emberjit.ad._flows import RESULT, Flows
from emberjit.ad._marks import Cut, Marks


class _Episode:
    """A run of calls that pass one array's values on. It ends when those are set afresh."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.token: Any = None  # of the last call that wrote it


class _State:
    """The arrays whose values come from calls that can still be differentiated."""

    def __init__(self) -> None:
        self.episodes: dict[int, _Episode] = {}  # by the id of the whole storage
        self.marks = Marks("grad")
        self._marked_between: list[Storage] = []  # by what is no call
        self._was_read = self._is_watching = False

    def settle(self) -> None:
        """Other launches are watched only while there is state."""
        has_state = any(x.token is not None for x in self.episodes.values()) or bool(self.marks)
        if has_state != self._is_watching:
            change = _observer.watch_other_threads if has_state else _observer.unwatch_other_threads
            change(self._see)
            self._is_watching, self._was_read = has_state, False

    def end(self, storage: Storage) -> None:
        self.episodes.pop(id(storage._whole), None)
        self.marks.remove(storage._whole)
        while self._marked_between and not self.episodes:
            self.marks.remove(self._marked_between.pop())
        self.settle()

    def _varies(self, array: Any) -> bool:
        episode = self.episodes.get(id(array._whole)) if isinstance(array, Storage) else None
        return bool(episode and episode.token is not None) or bool(self.marks.find(array))

    def _see(self, title: str, uses: Uses) -> None:
        reads_state = any(self._varies(x) for _, x, is_written in uses if not is_written)
        self._was_read |= reads_state and title == "Python"
        for path, array, is_written in uses:
            if not (is_written and isinstance(array, Storage) and has_floats(array)):
                continue
            is_reset = title == "a fill" or (title == "a copy" and not self._was_read)
            if is_reset and array._is_all_of_whole and not reads_state:
                self.end(array)
            elif reads_state or self._varies(array):
                story = (
                    f"{title} writes {name_of(array, path)} between two calls of a torch_function"
                )
                remedy = (
                    "Make that a torch_function too. If it resets the array, use `fill`, or call "
                    "ti.stop_grad on the array after it."
                )
                if not self.marks.find(array):
                    self._marked_between.append(array._whole)
                self.marks.add(array, Cut(f"{story}{caller()}", remedy))


_state = _State()


def detach(storage: Storage) -> None:
    """Later calls take its present values as constants."""
    _state.end(storage)


@functools.lru_cache(maxsize=1)
def _holders_in(backward_pass: int) -> dict[int, _Episode]:
    """By the id of an array: the episode whose gradient is in its `grad`."""
    return {}


class _Call(NamedTuple):
    """A launch that is ready to run."""

    forward: HeldLaunch
    reverse: HeldLaunch
    ledger: Any
    values: list[Any]  # the arguments, with tensors of its own in place of the caller's
    written: list[int]  # of those
    episodes: list[_Episode]  # of the state that it uses


def _prepare(kernel: Any, names: list[str], written: list[int], arguments: list[Any]) -> _Call:
    torch = import_torch()
    values = [x.detach() if torch.is_tensor(x) else x for x in arguments]
    for i in written:  # the caller's tensor is the output's first value
        values[i] = values[i].clone(memory_format=torch.contiguous_format)
    for i, given in enumerate(arguments):
        if torch.is_tensor(given) and given.is_floating_point():
            values[i].requires_grad_(i in written or given.requires_grad)
    ledger = ndarray(_native.u32, (1, _native.LEDGER_COLUMNS))
    forward = kernel._hold(_native.CHECKED_PRIMAL, (*values, ledger, 0))
    for path, _, is_written in forward.arrays():
        if is_written and path in names and names.index(path) not in written:
            raise ArgumentError(f"{kernel.__name__} writes `{path}`, so list it among the outputs")
    reverse = kernel._hold(_native.CHECKED_REVERSE, (*values, ledger, 0))
    flows, leaves, episodes = reverse.flows(Flows), reverse.leaves(), []
    for leaf in flows.followed:
        array, path = leaves[leaf], flows.paths[leaf]
        if not isinstance(array, Storage):
            if path not in names:
                raise ArgumentError(f"autograd cannot see the tensor `{path}`; make it a parameter")
        elif episode := _state.episodes.get(id(array._whole)):
            episodes.append(episode)
        elif leaf in flows.written:
            episodes.append(_Episode(array._whole))
    return _Call(forward, reverse, ledger, values, written, episodes)


def _pass_marks(call: _Call) -> list[Storage]:
    """Gives the arrays that it marks. An output cannot hold a mark, so there a cut is an error."""
    flows, leaves = call.reverse.flows(Flows), call.reverse.leaves()
    if not (flows.loses_derivatives or _state.marks):
        return []
    reached = _state.marks.pass_through(call.reverse, flows, {})
    reached.pop(RESULT, None)
    for leaf, cut in reached.items():
        if not isinstance(leaves[leaf], Storage):
            raise cut.error()
    for leaf, cut in reached.items():
        _state.marks.add(leaves[leaf], cut)
    return [leaves[leaf] for leaf in reached]


def _run_backward(call: _Call, balance: Any, seeds: tuple[Any, ...]) -> bool:
    """Gives False if no gradient reaches the call, which then does not run."""
    torch = import_torch()
    holders = _holders_in(torch._C._current_graph_task_id())
    carried = []
    for episode in call.episodes:
        gradient = stored_derivative(episode.storage, "grad")
        assert gradient is not None
        if holders.get(id(episode.storage)) is episode:
            carried.append(gradient)
        else:
            holders[id(episode.storage)] = episode
            gradient.fill(0)
    if all(seed is None for seed in seeds) and not any(read(x).any() for x in carried):
        return False
    for value in call.values:
        if torch.is_tensor(value) and value.requires_grad:
            gradient_of(value).zero_()
    for i, seed in zip(call.written, seeds, strict=True):
        if seed is not None and call.values[i].requires_grad:
            call.values[i].grad.copy_(seed)
    call.ledger.copy_from(balance)  # a graph may be run backwards more than once
    call.reverse.run()
    return True


def _define(name: str, forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (import_torch().autograd.Function,), methods)


@functools.cache
def _first_derivative_class() -> Any:
    """Takes a gradient and all that it depends on, and raises if it is differentiated."""

    def backward(context: Any, seed: Any) -> Any:
        raise RuntimeError("a torch_function has no second derivative")

    return _define("KernelGradient", lambda _, gradient, *sources: gradient.clone(), backward)


@functools.cache
def _function_class() -> Any:
    torch = import_torch()

    def forward(context: Any, call: _Call, marked: list[Storage], *inputs: Any) -> Any:
        call.forward.run()
        context.set_materialize_grads(False)
        context.held = call, call.ledger.__deepcopy__(), inputs, marked
        return *(call.values[i].detach() for i in call.written), torch.empty(0)

    def backward(context: Any, *seeds: Any) -> Any:
        if context.held is None:
            raise RuntimeError("to run backward through a kernel twice, pass retain_graph=True")
        call, balance, inputs, marked = context.held
        found: list[Any] = [None] * len(inputs)
        with _observer.suspended(), torch.no_grad():
            if _run_backward(call, balance, seeds[:-1]):
                for i, value in enumerate(call.values):
                    if context.needs_input_grad[2 + i]:
                        found[i] = value.grad.clone()
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.held = None  # as PyTorch frees what its own functions saved
            latest = set(map(id, _state.episodes.values()))
            current = [episode.storage for episode in call.episodes if id(episode) in latest]
            for storage in marked + current:
                _state.end(storage)
        if torch.is_grad_enabled():
            sources = [x for x in (*inputs, *seeds) if torch.is_tensor(x) and x.requires_grad]
            attach = _first_derivative_class().apply
            found = [None if x is None else attach(x, *sources) for x in found]
        return None, None, *found

    return _define("Kernel", forward, backward)


def _apply(kernel: Any, names: list[str], written: list[int], arguments: list[Any]) -> list[Any]:
    torch = import_torch()
    call = _prepare(kernel, names, written, arguments)
    tokens = [episode.token for episode in call.episodes if episode.token is not None]
    flows, leaves = call.reverse.flows(Flows), call.reverse.leaves()
    if any(isinstance(leaves[x], Storage) and x not in flows.written for x in flows.followed):
        tokens.append(torch.empty(0, requires_grad=True))  # an array of ours is a parameter
    inputs = [*arguments, *tokens]
    is_recorded = torch.is_grad_enabled() and any(
        torch.is_tensor(x) and x.requires_grad for x in inputs
    )
    marked = _pass_marks(call) if torch.is_grad_enabled() else []
    *results, token = _function_class().apply(call, marked, *inputs)
    changed = {
        id(leaves[x]._whole)
        for x in flows.followed
        if x in flows.written and isinstance(leaves[x], Storage)
    }
    for episode in call.episodes:
        if id(episode.storage) in changed:
            if is_recorded:
                episode.token, _state.episodes[id(episode.storage)] = token, episode
            else:
                _state.end(episode.storage)
    for storage in () if is_recorded else marked:
        _state.end(storage)
    _state.settle()
    return list(results)


def torch_function(kernel: Any, outputs: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """A kernel as a function of tensors that PyTorch can differentiate.

    `outputs` names the parameters that the kernel writes. The function takes the others, in order,
    and gives the outputs: a tensor, or a tuple if there are several. Each name maps to what makes
    that output's first value from those same arguments, such as `torch.zeros_like`.
    """
    leading = [kernel.__self__] if inspect.ismethod(kernel) else []
    kernel = getattr(kernel, "__func__", kernel)
    if not isinstance(kernel, _native.Kernel):
        raise ArgumentError(f"expected a kernel, but got {kernel!r}")
    names = list(inspect.signature(kernel).parameters)
    inputs = [name for name in names[len(leading) :] if name not in outputs]
    if not outputs or not outputs.keys() <= set(names):
        raise ArgumentError(f"outputs must name some of {', '.join(names)}: {list(outputs)}")
    written = [names.index(name) for name in outputs]

    def apply(*arguments: Any) -> Any:
        if len(arguments) != len(inputs):
            raise ArgumentError(f"expected {', '.join(inputs)}, but got {len(arguments)} arguments")
        given = dict(zip(inputs, arguments, strict=True))
        given |= {name: make(*arguments) for name, make in outputs.items()}
        ordered = [*leading, *(given[name] for name in names[len(leading) :])]
        with _observer.suspended():
            results = _apply(kernel, names, written, ordered)
        return results[0] if len(results) == 1 else tuple(results)

    return apply
