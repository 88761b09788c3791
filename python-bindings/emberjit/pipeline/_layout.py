"""Turns the addresses that a stage used into buffers, and views of them."""

import dataclasses
from collections.abc import Container

import numpy as np

from emberjit._caller import Place
from emberjit._memory import Memory, is_dense, row_major
from emberjit._ndarray import Array
from emberjit.pipeline._program import Argument, Buffer, Kind, Port, Program, Step, View
from emberjit.pipeline._regions import Region, Regions


def _without_gaps(region: Region, content: bytes) -> bytes:
    """What lies between the elements of strided arrays is not the stage's, and is not saved."""
    if any(memory.size_bytes == len(content) for memory in region.memories):
        return content
    kept = bytearray(len(content))
    for memory in region.memories:
        memory.within(kept, region.begin)[...] = memory.within(content, region.begin)
    return bytes(kept)


def _changed(region: Region, initial: bytes) -> Array:
    """For each element of each of its arrays, whether it has a new value."""
    now, begin = region.peek(), region.begin
    ordered = sorted(region.memories, key=lambda x: (x.address, x.shape, x.strides_bytes))
    # Bits are compared, so that a NaN equals itself.
    bits = [dataclasses.replace(x, dtype=np.dtype(f"u{x.dtype.itemsize}")) for x in ordered]
    return np.concatenate(
        [(x.within(initial, begin) != x.within(now, begin)).ravel() for x in bits]
    )


class Layout:
    """Numbers the regions in the order of their first use, so that every tick gives the same."""

    def __init__(
        self, program: Program, regions: Regions, scratch: Container[Region | None]
    ) -> None:
        self._program, self._regions, self._scratch = program, regions, scratch
        self._numbers: dict[Region, int] = {}
        self.with_ports: set[Region] = set()

    def _add(self, buffer: Buffer) -> int:
        self._program.buffers.append(buffer)
        return len(self._program.buffers) - 1

    def _view(self, memory: Memory) -> View:
        if not memory.size_bytes:
            return View(self._add(Buffer(0)), 0, memory.dtype, memory.shape, memory.strides_bytes)
        region = self._regions[memory]
        if region not in self._numbers:
            buffer = Buffer(region.end - region.begin, memories=region.memories)
            buffer.is_written = region.writer is not None
            if region.first and region.initial is not None:
                buffer.initial = _without_gaps(region, region.initial)
                buffer.constant = None if region.writer else region.reader
                buffer.is_scratch = region in self._scratch
                buffer.is_read_first = region.reader is region.first and not buffer.is_scratch
                if region.writer:
                    buffer.carried = region.first
                    buffer.changed = _changed(region, region.initial)
            self._numbers[region] = self._add(buffer)
        offset = memory.address - region.begin
        return View(self._numbers[region], offset, memory.dtype, memory.shape, memory.strides_bytes)

    def _place(self, port: Port, is_input: bool) -> None:
        """A port is a whole, row-major buffer. Any other array is copied to or from one."""
        memory, view = port.memory, self._view(port.memory)
        region, buffer = self._regions[memory], self._program.buffers[view.buffer]
        self.with_ports.add(region)
        is_whole = buffer.size_bytes == memory.size_bytes
        if is_input and is_whole:
            buffer.initial = buffer.constant = buffer.carried = None
        elif is_input and buffer.initial:
            around = bytearray(buffer.initial)
            memory.within(around, region.begin)[...] = 0
            buffer.initial = bytes(around)
        if is_whole and is_dense(memory.shape, memory.strides_bytes, memory.dtype):
            port.buffer = view.buffer
            return
        port.buffer = self._add(Buffer(memory.size_bytes))
        own = View(
            port.buffer, 0, memory.dtype, memory.shape, row_major(memory.shape, memory.dtype)
        )
        target, source = (view, own) if is_input else (own, view)
        self._copy(f"`{port.name}`", port.place, target, source)

    def _copy(self, name: str, place: Place, target: View, source: View) -> None:
        arguments = Argument(name, target), Argument(name, source)
        self._program.steps.append(Step(f"the copy of {name}", place, None, arguments))

    def lay_out(self, steps: list[Step]) -> None:
        for port in self._program.inputs:
            self._place(port, is_input=True)
        for step in steps:
            arguments = tuple(
                x._replace(value=self._view(x.value)) if isinstance(x.value, Memory) else x
                for x in step.arguments
            )
            self._program.steps.append(step._replace(arguments=arguments))
        for port in self._program.outputs:
            if port.kind is Kind.STATIC:
                port.buffer = self._add(Buffer(port.memory.size_bytes, port.values.tobytes()))
            else:
                self._place(port, is_input=False)
