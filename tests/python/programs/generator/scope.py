"""The state of the generator: the program, the loop and the block that are being written."""

import dataclasses
import enum
import random
from collections.abc import Callable

import numpy as np

from programs.datatypes import DType, StructType, Type
from programs.generator.arrays import Array
from programs.generator.indices import Counter, Index


class Dependences(enum.Enum):
    """Which dependences between its iterations a loop may have."""

    NONE = "no dependences"
    # Chains at a constant distance that no test of data guards, and an element that many
    # iterations read and rewrite. These are honoured on every target, at every length.
    CERTAIN = "only certain dependences"
    # For a serial loop, and for a CPU's parallel loop of up to 512 iterations.
    ANY = "any dependences"


class Dice(random.Random):
    """Random choices, with tastes that differ from one program to the next.

    Each option of `weighted` is made more or less likely for a whole program. A program thus has
    much of a few features, which finds more faults than a little of them all.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.tastes = {}

    def pick(self, *options):
        return self.choice(options)

    def chance(self, probability):
        return self.random() < probability

    def shuffled(self, items):
        return self.sample(list(items), len(items))

    def weighted(self, weights):
        """One of the keys, about as likely as its value; a false value rules its key out."""
        options = [option for option, weight in weights.items() if weight]
        for option in options:
            if option not in self.tastes:
                self.tastes[option] = self.pick(0.25, 1, 1, 3)
        return self.choices(options, [weights[o] * self.tastes[o] for o in options])[0]


@dataclasses.dataclass
class Program:
    dice: Dice
    dependences: Dependences  # What its parallel loops may have.
    launches: list[dict[str, int | float]]  # The values of the scalar parameters in each.
    fast_math: bool
    dtypes: list[DType]  # A few for each program, so that values often meet without a cast.
    shapes: list[tuple[int, ...]]  # Likewise for vectors and matrices.
    struct: StructType
    size: str  # "small", "medium" or "large".
    has_constant_sizes: bool
    has_dataclass: bool  # Whether its ndarrays are the members of one parameter, `d`.
    has_twins: bool  # Whether some of its arrays are given for two parameters.
    arrays: list[Array] = dataclasses.field(default_factory=list)
    definitions: list[str] = dataclasses.field(default_factory=list)  # The lines of its funcs.
    parameters: list[str] = dataclasses.field(default_factory=list)
    source: str = ""
    names: int = 0

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def uniform(self, name):
        """An integer parameter of the kernel, as an index."""
        values = np.array([launch[name] for launch in self.launches])
        return Index(name, values, values)


class Use(enum.Enum):
    INPUT = "It is only read, at any index."
    OWNED = "Each iteration reads and writes elements that no other iteration touches."
    ACCUMULATED = "It takes one kind of atomic at any index, and the old values are not used."
    SHARED = "It is read and written at any index, in a loop that runs in order."
    RESERVED = "Only the statements that claimed it use it."


@dataclasses.dataclass
class Role:
    """How one loop uses one array."""

    use: Use
    own_indices: Callable | None = None  # For OWNED: from a scope to one of its elements.
    atomic: str | None = None  # For ACCUMULATED.


@dataclasses.dataclass
class Func:
    name: str
    arguments: dict[str, str]  # For each parameter that is passed on from the caller, its text.
    values: list[Type]  # The types of the remaining parameters, which take any value.
    result: Type | None
    is_pure: bool
    is_large: bool


@dataclasses.dataclass
class Loop:
    """A top-level loop. Its funcs are written for it, and use its names for its counters."""

    dependences: Dependences
    counters: list[Counter]
    iterations: np.ndarray  # At most this many, in each launch.
    subject: Array | None = None  # The array that it runs over.
    is_grouped: bool = False  # Whether `I` is a vector of its counters.
    top: "Scope | None" = None  # What its body starts with.
    roles: dict[Array, Role] = dataclasses.field(default_factory=dict)
    funcs: list[Func] = dataclasses.field(default_factory=list)

    @property
    def is_ordered(self):
        return self.dependences is Dependences.ANY

    def arrays(self, *uses):
        return [array for array, role in self.roles.items() if role.use in uses]


@dataclasses.dataclass
class Scope:
    """What the code being written can see and do."""

    program: Program
    loop: Loop
    counters: list[Counter]  # The loop's, or none in an expression that is to be uniform.
    live: np.ndarray  # For each launch, whether it can reach this code.
    runs: int  # About how often this code runs in all the launches, which limits inner loops.
    readable: dict[str, Type | StructType]
    uniform: dict[str, Type]  # The readable names that all lanes are likely to agree on.
    writable: dict[str, Type | StructType] = dataclasses.field(default_factory=dict)
    inner: list[Index] = dataclasses.field(default_factory=list)  # Counters of inner loops.
    known: list[Index] = dataclasses.field(default_factory=list)  # Variables that hold indices.
    # The variable that locals are folded into, so that a wrong value is seen even if no store
    # happens to use it. Small loops have none.
    checksum: tuple[str, DType] | None = None
    leave: list[str] | None = None  # The lines that end this iteration or func early.
    in_func: bool = False
    may_store: bool = True
    blocks: int = 0
    loops: int = 0

    @property
    def dice(self):
        return self.program.dice

    def nested(self, **changes):
        tables = ("readable", "uniform", "writable", "inner", "known")
        copies = {name: getattr(self, name).copy() for name in tables}
        return dataclasses.replace(self, **{**copies, "blocks": self.blocks + 1, **changes})

    def uniform_part(self):
        return dataclasses.replace(self, counters=[], readable=self.uniform, writable={}, known=[])

    def sometimes_uniform(self, probability):
        return self.uniform_part() if self.dice.chance(probability) else self

    def always(self, holds):
        """Whether something that is told for each launch holds in all those that get here."""
        return bool(np.all(holds | ~self.live))

    def least(self, index):
        return int(np.where(self.live, index.low, np.max(index.low)).min())

    def greatest(self, index):
        return int(np.where(self.live, index.high, np.min(index.high)).max())

    def natural(self, index):
        """The index, moved up by a constant if it could be negative."""
        return index + max(0, -self.least(index))


def indented(lines):
    return [f"    {line}" for line in lines]
