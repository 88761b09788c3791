"""The memory that one run of a stage touches. Arrays that overlap are one region, which becomes one
buffer of the bundle. A checksum of each notices the writes that neither an observer nor a guard
sees, such as those of another library's compiled code."""

import bisect
import dataclasses
from collections.abc import Callable, Iterator

from emberjit import _native
from emberjit._caller import caller
from emberjit._memory import Memory
from emberjit.pipeline._errors import Use


@dataclasses.dataclass(eq=False)
class Region:
    begin: int
    end: int
    memories: set[Memory]  # which keep it alive, so that no later array has its address
    initial: bytes | None  # as the stage found it; None if the stage first overwrote it whole
    checksum: int = 0
    last: Use | None = None
    first: Use | None = None  # to read or write it
    reader: Use | None = None
    writer: Use | None = None

    def peek(self) -> bytes:
        return _native.peek(self.begin, self.end - self.begin, next(iter(self.memories)).on_device)


class Regions:
    def __init__(self, refuse: Callable[[str], None]) -> None:
        self._sorted: list[Region] = []
        self._unsettled: list[Memory] = []
        self._refuse = refuse

    def __iter__(self) -> Iterator[Region]:
        return iter(self._sorted)

    def _span(self, memory: Memory) -> slice:
        first = bisect.bisect_right(self._sorted, memory.begin, key=lambda region: region.end)
        last = bisect.bisect_left(self._sorted, memory.end, key=lambda region: region.begin)
        return slice(first, last)

    def find(self, memory: Memory) -> Region | None:
        """The first that overlaps it."""
        return next(iter(self._sorted[self._span(memory)]), None)

    def __getitem__(self, memory: Memory) -> Region:
        return self._sorted[self._span(memory)][0]

    def check(self, region: Region) -> None:
        if (last := region.last) and hash(region.peek()) != region.checksum:
            self._refuse(
                "something that is not recorded, such as another library, writes "
                f"{last.array} after {last.user}{last.place}\nand before{caller()}"
            )

    def _cover(self, memory: Memory, overwrites: bool) -> Region:
        span = self._span(memory)
        parts = self._sorted[span]
        for part in parts:
            self.check(part)
        if len(parts) == 1 and parts[0].begin <= memory.begin and memory.end <= parts[0].end:
            parts[0].memories.add(memory)
            return parts[0]
        begin = min([memory.begin, *(part.begin for part in parts)])
        end = max([memory.end, *(part.end for part in parts)])
        whole = Region(begin, end, {memory}.union(*(part.memories for part in parts)), None)
        content = whole.peek()
        whole.checksum = hash(content)
        if parts or not overwrites or memory.size_bytes != end - begin:
            initial = bytearray(content)
            for part in parts:
                at = slice(part.begin - begin, part.end - begin)
                initial[at] = part.initial or bytes(part.end - part.begin)
                whole.first = whole.first or part.first
                whole.reader = whole.reader or part.reader
                whole.writer = whole.writer or part.writer
            whole.initial = bytes(initial)
        self._sorted[span] = [whole]
        return whole

    def touch(
        self,
        memory: Memory,
        use: Use,
        reads: bool = False,
        writes: bool = False,
        overwrites: bool = False,
    ) -> Region:
        """Call before the use, and `settle` after it. `overwrites` means every element."""
        region = self._cover(memory, overwrites)
        region.last = use
        if reads or writes:
            region.first = region.first or use
        if reads:
            region.reader = region.reader or use
        if writes:
            region.writer = region.writer or use
            self._unsettled.append(memory)
        return region

    def settle(self) -> None:
        for region in {self[memory] for memory in self._unsettled}:
            region.checksum = hash(region.peek())
        self._unsettled.clear()
