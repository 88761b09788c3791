"""What a stage got and gave on each recorded tick, to validate the bundle with."""

import os
import pickle
import tempfile
import weakref
from functools import cached_property
from typing import IO, NamedTuple

from emberjit._ndarray import Array
from emberjit.pipeline._errors import ExportError


class Sample(NamedTuple):
    """The values are by port."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]
    random_state: tuple[int, int]


class Samples:
    """The first few ticks stay in memory, and the rest go to a temporary file."""

    def __init__(self, most_in_memory: int) -> None:
        self.in_memory: list[Sample] = []
        self._most_in_memory = most_in_memory
        self._offsets: list[int] = []

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()
        weakref.finalize(self, file.close)
        return file

    def append(self, sample: Sample) -> None:
        if len(self.in_memory) < self._most_in_memory:
            self.in_memory.append(sample)
            return
        try:
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(sample, self._file)
            self._file.flush()
        except OSError as error:
            raise ExportError(f"its values cannot be kept for validation: {error}") from error

    def __len__(self) -> int:
        return len(self.in_memory) + len(self._offsets)

    def __getitem__(self, tick: int) -> Sample:
        if tick < len(self.in_memory):
            return self.in_memory[tick]
        self._file.seek(self._offsets[tick - len(self.in_memory)])
        sample: Sample = pickle.load(self._file)
        return sample
