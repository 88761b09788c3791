"""Arrays and structs.

An array is a table of addresses in a flat memory, so views with any strides, and arrays that
overlap, need no code of their own.
"""

from programs.model.matrices import Matrix
from programs.model.scalars import Number, Rough, as_number, cast


class Memory:
    """A flat NumPy array, and apart from it the cells that now hold a Rough, by address."""

    def __init__(self, dtype, cells):
        self.dtype, self.cells, self.rough = dtype, cells, {}

    def load(self, address):
        if not self.dtype.is_float:
            return Number(self.dtype, int(self.cells.item(address)))
        if address in self.rough:
            return self.rough[address]
        return Number(self.dtype, self.cells[address])

    def store(self, address, value):
        value = cast(value, self.dtype)
        self.cells[address] = value.value
        if type(value) is Rough:
            self.rough[address] = value
        elif self.rough:
            self.rough.pop(address, None)


class Array:
    """An ndarray or a field of numbers, vectors or matrices.

    `addresses` has the array's axes and then the element's. `offset` is the first index on each
    axis, and `order` lists the axes from the slowest in a loop to the fastest.
    """

    def __init__(self, memory, addresses, offset, order):
        self.memory, self.addresses, self.offset, self.order = memory, addresses, offset, order
        self.shape = tuple(map(as_number, addresses.shape[: len(offset)]))
        self.element_shape = addresses.shape[len(offset) :]

    def _locate(self, key):
        if type(key) is not tuple:
            key = () if key is None else key.items if type(key) is Matrix else (key,)
        key = tuple([int(index) - first for index, first in zip(key, self.offset, strict=True)])
        assert not key or min(key) >= 0, "the generator made an index out of range"
        if self.element_shape:
            return self.addresses[key].ravel().tolist()
        return self.addresses.item(key)

    def __getitem__(self, key):
        where = self._locate(key)
        if not self.element_shape:
            return self.memory.load(where)
        return Matrix(self.element_shape, list(map(self.memory.load, where)), (self.memory, where))

    def __setitem__(self, key, value):
        where = self._locate(key)
        if not self.element_shape:
            self.memory.store(where, value)
            return
        items = value.items if type(value) is Matrix else [value] * len(where)
        for address, item in zip(where, items, strict=True):
            self.memory.store(address, item)


class Struct:
    """A struct. One that was just loaded has a `home`, to which it passes on assignments."""

    def __init__(self, members, home=None):
        vars(self).update(members, _members=tuple(members), _home=home)

    def __setattr__(self, name, value):
        vars(self)[name] = copied(value)
        if self._home:
            field, key = self._home
            getattr(field, name)[key] = value


class StructField:
    """A field of structs, whose members are fields too."""

    def __init__(self, members):
        vars(self).update(members)
        self._members = members
        first = next(iter(members.values()))
        self.shape, self.offset, self.order = first.shape, first.offset, first.order

    def __getitem__(self, key):
        return Struct({name: member[key] for name, member in self._members.items()}, (self, key))

    def __setitem__(self, key, value):
        for name, member in self._members.items():
            member[key] = getattr(value, name)


def copied(value):
    """What a variable or a parameter holds when it is given this. Arrays are not copied."""
    kind = type(value)
    if kind is Matrix:
        return Matrix(value.shape, list(value.items))
    if kind is Struct:
        return Struct({name: copied(getattr(value, name)) for name in value._members})
    return tuple(map(copied, value)) if kind is tuple else as_number(value)
