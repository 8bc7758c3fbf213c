"""The memory that packets are read into, and the search for holes in it."""

import numpy as np
import pytest

from gpuload._common.buffers import BufferPool
from gpuload.fetch.blocks import Block

MIB = 1 << 20


@pytest.mark.parametrize("first_size", range(9, 13))
def test_eight_zeros_are_found_wherever_they_lie(first_size):
    sizes = np.array([first_size, 17, 11])
    starts = sizes.cumsum() - sizes
    for number, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        for hole in range(start, start + size - 7):
            block = Block.empty(starts, starts + sizes)
            block.data[:] = 1
            assert block.with_zeros().tolist() == []
            block.data[hole : hole + 8] = 0
            assert block.with_zeros().tolist() == [number]


def test_a_block_is_used_again_only_when_its_last_view_has_gone():
    pool = BufferPool()
    first = pool.borrow(3 * MIB)
    address, view = first.ctypes.data, first.data[5:9]
    del first
    second = pool.borrow(3 * MIB)
    assert second.ctypes.data != address
    del view
    assert pool.borrow(4 * MIB).ctypes.data == address


def test_spare_blocks_make_way_for_those_of_another_size():
    pool = BufferPool()
    for mib in (2, 4, 8, 16, 2):
        blocks = [pool.borrow(mib * MIB) for _ in range(32 // mib)]
        del blocks
        assert sum(map(len, pool._spare)) == 32 * MIB
