"""Checks `kernel.grad` where no tape does.

A gradient reads its kernel's inputs again, so they must be what the launch left. An *audit* is a
kernel that only sums up the values which the gradient reads. Once a kernel's gradient has been
called, each launch of it is followed by an audit, and each gradient must match that of a launch
with the same arguments. Values may so be overwritten and then restored, as from a checkpoint.

Before that first call nothing says that a kernel will be differentiated, so its launches keep only
a few samples of their inputs (see native/watch/samples.h). If those have changed, the old ones are
put back for a moment, and audits with and without them tell whether the gradient reads them.
"""

import contextlib
import threading
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from emberjit import _autograd, _native, _observer
from emberjit._errors import CompilationError, KernelAssertionError
from emberjit._native import HeldLaunch, Storage
from emberjit._ndarray import Array, read
from emberjit.ad._flows import Flows
from emberjit.ad._marks import lost_in_array

# After this many launches with no gradient, a kernel is left alone until its next one.
MOST_WAITING_LAUNCHES = 1 << 16
# Values that are computed again, as from a checkpoint, may differ by this many rounding errors.
ROUNDINGS_ALLOWED = 512


def no_validation() -> contextlib.AbstractContextManager[Any]:
    """Inside it, `kernel.grad` takes the gradient at the arrays' present values, and any array with
    no `grad` as a constant. It checks neither, and so costs no more than a launch."""
    return _observer.unaudited()


class _Pass(threading.local):
    def __init__(self) -> None:
        # Arrays with no gradient that the gradients since the last forward launch would have given
        # one, by id.
        self.wanted: dict[int, Storage] = {}


_pass = _Pass()


def _refuse_lost_derivatives(held: HeldLaunch) -> None:
    flows, leaves, wanted = held.flows(Flows), held.leaves(), _pass.wanted
    sources = 0
    for target in flows.written.values() if flows.plain else ():
        if not (target.is_followed or id(leaves[target.leaf]) in wanted):
            continue
        if target.lost_in:
            wanted.clear()
            raise lost_in_array("grad", held, flows, target.lost_in[0]).error()
        sources |= target.sources
    wanted |= {id(leaves[x]): leaves[x] for x in flows.plain if sources >> x & 1}


def _differences(a: Array, b: Array) -> Array:
    """For each column of two audits, whether they differ by more than rounding."""
    return np.abs(a[0] - b[0]) > ROUNDINGS_ALLOWED * np.sqrt(np.maximum(a[1], b[1]))  # type: ignore[no-any-return]


class _Note(NamedTuple):
    """What is known of the values that a launch left. Either may be missing."""

    samples: bytes | None
    audit: Array | None

    def matches(self, other: "_Note") -> bool:
        if self.audit is None or other.audit is None:
            return self.samples is not None and self.samples == other.samples
        return not _differences(self.audit, other.audit).any()


class Auditor:
    """The observer of one kernel and of its gradient."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._waiting: defaultdict[object, list[_Note]] = defaultdict(list)  # by the launch's key
        self._launch_count = 0  # since its gradient last ran
        # Other variants, as for another value of a template, may have no gradient at all.
        self._differentiated: set[int] = set()

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(0, arguments)
        if _observer.watchers:
            _observer.tell_watchers(f"kernel `{self._kernel.__name__}`", held.arrays())
        if kernel is self._kernel:
            result = held.run()
            self._note(held, arguments)
            return result
        _refuse_lost_derivatives(held)
        self._launch_count = 0
        if self._kernel._audit(self):
            self._check(self._kernel._hold(0, arguments), arguments)
        if _autograd.prepare_gradients(held.leaves(), held.flows(Flows).written):
            held = kernel._hold(0, arguments)
        return held.run()

    def _run_audit(self, arguments: tuple[Any, ...], to_blame: Array | None = None) -> Array:
        """Gives the ledger's two parts. Given the columns to blame, it raises instead."""
        ledger = Storage(_native.f64, (1, 3 * _native.LEDGER_COLUMNS))
        for column in () if to_blame is None else np.flatnonzero(to_blame):
            ledger[0, 2 * _native.LEDGER_COLUMNS + column] = 1
        self._kernel._hold(_native.AUDIT, (*arguments, ledger, 0)).run()
        return read(ledger).reshape(3, -1)[:2]

    def _audit(self, arguments: tuple[Any, ...]) -> Array | None:
        """None if this launch has no gradient, or none that can run."""
        try:
            return self._run_audit(arguments)
        except (KernelAssertionError, CompilationError, ZeroDivisionError):
            return None

    def _note(self, held: HeldLaunch, arguments: tuple[Any, ...]) -> None:
        _pass.wanted.clear()
        key = held.key()
        self._take_samples(held, key[0])
        if not self._launch_count:  # a new pass begins, so those left over will get no gradient
            self._waiting.clear()
        if key[0] in self._differentiated:
            _native.sync(True)  # so that a fault of this launch is not taken for the audit's
            self._waiting[key].append(_Note(None, self._audit(arguments)))
        else:
            self._waiting[key].append(_Note(held.exchange_samples(None), None))
        self._launch_count += 1
        if self._launch_count > MOST_WAITING_LAUNCHES:
            self._kernel._audit(None)
            self._waiting.clear()

    def _take_samples(self, held: HeldLaunch, variant: int) -> None:
        for key, samples in held.take_samples():
            self._waiting[variant, key].append(_Note(samples, None))

    def _check(self, held: HeldLaunch, arguments: tuple[Any, ...]) -> None:
        """With no launch waiting, the gradient is simply that at the present values."""
        key = held.key()
        self._differentiated.add(key[0])
        self._take_samples(held, key[0])
        if not (waiting := self._waiting.get(key)):
            return
        samples = held.exchange_samples(None)
        now = _Note(samples, None if waiting[-1].samples == samples else self._audit(arguments))
        found = next((i for i in reversed(range(len(waiting))) if waiting[i].matches(now)), None)
        expected = waiting[-1]
        del waiting[-1 if found is None else found :]
        if found is None:
            self._require_same(held, arguments, expected, now)

    def _require_same(
        self, held: HeldLaunch, arguments: tuple[Any, ...], expected: _Note, now: _Note
    ) -> None:
        audit = expected.audit
        if expected.samples is not None:
            held.exchange_samples(expected.samples)
            try:
                audit = self._audit(arguments)
            finally:
                held.exchange_samples(now.samples)
        if audit is None or now.audit is None or not _differences(audit, now.audit).any():
            return
        try:
            self._run_audit(arguments, _differences(audit, now.audit))
        except KernelAssertionError as error:
            error.add_note(
                "Restore those values, or run the kernel again, before its gradient. To take the "
                "gradient at the new values, call it inside `with ti.ad.no_validation():`."
            )
            raise
