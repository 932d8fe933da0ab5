"""What the host packs is what a kernel loads."""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
import pytest

from mixture.backends.cpu.arena import BufferArena
from mixture.simd.descriptors import FieldScalars, Integers, describe_table, get_packed_dtype, load_descriptor


class Item(NamedTuple):
    scale: float
    values: FieldScalars


class Container(NamedTuple):
    offset: int
    indices: Integers
    items: Annotated[Any, describe_table(Item)]


@numba.njit
def sum_selected_values(address, dtype_tag):
    container = load_descriptor(address, Container, dtype_tag)
    total = dtype_tag + container.offset
    for index in range(len(container.items)):
        item = container.items[index]
        total += item.scale * item.values[container.indices[index]] * len(item.values)
    return total


@pytest.mark.parametrize("unit", [1.0, 1 + 2j])
def test_nested_descriptors_load_with_their_declared_types(unit):
    arena = BufferArena(isinstance(unit, complex))
    # The integer 2 in a float field must still be packed as a float.
    items = [Item(2, arena.make_view(unit * np.arange(3))), Item(0.5, arena.make_view(unit * np.arange(10, 15)))]
    container = Container(
        7, arena.make_view(np.array([2, 4])), arena.make_view(np.array(items, get_packed_dtype(Item)))
    )
    assert sum_selected_values(arena.store(container), 0 * unit) == 7 + unit * (2 * 2 * 3 + 0.5 * 14 * 5)
