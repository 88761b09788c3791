"""What a GPU's threads do together: shared arrays, barriers, votes and shuffles."""

import numpy as np
import pytest

import emberjit as ti
from emberjit.simt import block, warp
from support import NUMBER_TYPES, AnyArray, Floats, Ints, floats, ints, raises_mentioning, zeros

ALL = 0xFFFFFFFF


@pytest.mark.parametrize("block_dim", [1, 7, 32, 96, 1024])
def test_iteration_i_runs_on_thread_i_modulo_block_dim(cuda, block_dim):
    @ti.kernel
    def number(out: Ints, block_dim: ti.template()):
        ti.loop_config(block_dim=block_dim)
        for i in out:
            out[i] = block.thread_idx()

    out = zeros(2500)
    number(out, block_dim)
    assert out.tolist() == [i % block_dim for i in range(2500)]


def test_a_short_loop_has_a_thread_for_each_iteration(cuda):
    @ti.kernel
    def number(out: Ints):
        for i in out:
            out[i] = ti.global_thread_idx()

    out = zeros(300)
    number(out)
    assert out.tolist() == list(range(300))


@pytest.mark.parametrize("block_dim", [0.5, -1, 1025])
def test_a_block_dim_that_no_gpu_has_is_refused(cuda, block_dim):
    @ti.kernel
    def clear(out: Ints):
        ti.loop_config(block_dim=block_dim)
        for i in out:
            out[i] = 0

    with raises_mentioning(ti.CompilationError, "block_dim"):
        clear(zeros(4))


@pytest.mark.parametrize("tiles", [1, 3, 3000])
def test_each_tile_has_its_shared_array_to_itself(cuda, tiles):
    @ti.kernel
    def reverse_tiles(x: Ints, bounds: Ints):
        ti.loop_config(block_dim=64)
        for i in range(bounds[0]):  # So that the grid may be smaller than the loop.
            tile = block.SharedArray((64,), ti.i32)
            tile[i % 64] = x[i]
            block.sync()
            x[i] = tile[63 - i % 64]

    x = ints(64 * tiles)
    expected = x.reshape(-1, 64)[:, ::-1].ravel().tolist()
    reverse_tiles(x, np.int32([len(x)]))
    assert x.tolist() == expected


def test_shared_arrays_have_axes_and_elements_and_pass_to_funcs(cuda):
    @ti.func
    def transposed(tile: ti.template(), row, column):
        block.sync()
        return tile[column, row]

    @ti.kernel
    def transpose(x: ti.types.ndarray(ti.math.vec2, 2), y: ti.types.ndarray(ti.math.vec2, 2)):
        ti.loop_config(block_dim=64)
        for row, column in x:
            first = block.SharedArray((8, 8), ti.math.vec2)
            second = block.SharedArray([8, 8], ti.math.vec2)
            first[row, column] = x[row, column]
            second[row, column] = x[row, column] * first.shape[0]
            y[row, column] = transposed(first, row, column) + transposed(second, row, column).yx

    x, y = ints((8, 8, 2)).astype(np.float32), np.zeros((8, 8, 2), np.float32)
    transpose(x, y)
    np.testing.assert_array_equal(y, (x + 8 * x[..., ::-1]).transpose(1, 0, 2))


def test_a_func_with_a_shared_array_serves_loops_that_have_their_own(cuda):
    @ti.real_func
    def neighbours(value: ti.i32) -> ti.i32:
        ring = block.SharedArray(32, ti.i32)
        ring[block.thread_idx()] = value
        block.sync()
        for _ in ti.static(range(100)):  # Too large to be inlined twice.
            value = value * 3 % 7 - value
        return ring[(block.thread_idx() + 1) % 32] + value * 0

    @ti.kernel
    def twice(x: Ints):
        for _ in ti.static(range(2)):
            ti.loop_config(block_dim=32)
            for i in x:
                own = block.SharedArray(32, ti.i32)
                own[i] = 1000
                x[i] = neighbours(x[i]) + own[i]

    x = np.arange(32, dtype=np.int32)
    twice(x)
    assert x.tolist() == [(i + 2) % 32 + 2000 for i in range(32)]


def test_atomics_on_a_shared_array_are_seen_after_a_barrier(cuda):
    @ti.kernel
    def block_sums(x: Floats, sums: Floats):
        ti.loop_config(block_dim=128)
        for i in x:
            total = block.SharedArray(1, ti.f32)
            if i % 128 == 0:
                total[0] = 0
            block.sync()
            total[0] += x[i]
            block.sync()
            if i % 128 == 5:
                sums[i // 128] = total[0]

    x, sums = ints(512).astype(np.float32), np.zeros(4, np.float32)
    block_sums(x, sums)
    assert sums.tolist() == x.reshape(4, 128).sum(1).tolist()


def test_shared_arrays_may_be_large_but_not_larger_than_the_gpu_allows(cuda):
    @ti.kernel
    def last(count: ti.template()) -> ti.i32:
        pad = block.SharedArray(count, ti.i32)
        pad[count - 1] = 7
        return pad[count - 1]

    assert last(15_000) == 7
    with raises_mentioning(ti.CompilationError, "shared arrays", "260000"):
        last(65_000)
    with raises_mentioning(ti.CompilationError, "at most"):
        last(10**9)


def test_a_fault_before_a_barrier_ends_the_whole_block(cuda):
    @ti.kernel
    def wait_for_ever(out: Ints, bad: ti.i32):
        ti.loop_config(block_dim=64)
        for i in out:
            flags = block.SharedArray(64, ti.i32)
            flags[i + (1000 if i == bad else 0)] = 1
            while not block.sync_count_nonzero(1) == 64:
                pass
            out[i] = 1

    out = zeros(64)
    with raises_mentioning(IndexError, "index 1040", "length 64"):
        wait_for_ever(out, 40)
    assert not out.any()
    wait_for_ever(out, -1)
    assert out.all()


def test_a_block_votes(cuda):
    @ti.kernel
    def vote(x: Ints, out: AnyArray):
        ti.loop_config(block_dim=96)
        for i in x:
            out[i, 0] = block.sync_all_nonzero(x[i])
            out[i, 1] = block.sync_any_nonzero(x[i])
            out[i, 2] = block.sync_count_nonzero(x[i])

    x, out = np.int32([2] * 96 + [0] * 96 + [0, 4, 0] * 32), zeros((288, 3))
    vote(x, out)
    assert out[::96].tolist() == [[1, 1, 96], [0, 0, 0], [0, 1, 32]]


def test_a_warp_votes_and_matches(cuda):
    @ti.kernel
    def vote(x: Ints, out: AnyArray):
        ti.loop_config(block_dim=32)
        for i in x:
            warp.sync(ALL)
            out[i, 0] = warp.all_nonzero(ALL, x[i])
            out[i, 1] = warp.any_nonzero(ti.u32(ALL), x[i])
            out[i, 2] = warp.unique(-1, x[i])
            out[i, 3] = warp.ballot(x[i] > 0)
            out[i, 4] = warp.match_any(ALL, x[i])
            out[i, 5] = warp.match_all(ALL, x[i])
            out[i, 6] = warp.active_mask() >> i % 32 & 1
            block.mem_sync()
            ti.simt.grid.memfence()

    x, out = np.int32([3] * 32 + [0, 1] * 16), zeros((64, 7))
    vote(x, out)
    assert out[0].tolist() == [1, 1, 1, -1, -1, -1, 1]
    assert out[32].tolist() == [0, 1, 0, ~0x55555555, 0x55555555, 0, 1]


@pytest.mark.parametrize("dtype", NUMBER_TYPES.values())
def test_shuffles_move_every_type(cuda, dtype):
    @ti.kernel
    def shuffle(x: AnyArray, out: AnyArray):
        ti.loop_config(block_dim=32)
        for i in range(32):
            out[0, i] = warp.shfl_sync(ALL, x[i], 31 - i)
            out[1, i] = warp.shfl_up(ALL, x[i], 2)
            out[2, i] = warp.shfl_down(ALL, x[i], 2)
            out[3, i] = warp.shfl_xor(ALL, ti.Vector([x[0], x[i]]), 1).y

    is_float = np.issubdtype(dtype, np.floating)
    x = (floats(32) if is_float else ints(32).astype(np.int64) * (2**33 + 1)).astype(dtype)
    out, i = np.zeros((4, 32), dtype), np.arange(32)
    shuffle(x, out)
    sources = [31 - i, np.where(i < 2, i, i - 2), np.where(i > 29, i, i + 2), i ^ 1]
    np.testing.assert_array_equal(out, x[sources])


def test_a_reduction_beside_a_barrier_counts_a_partial_block_once(cuda):
    @ti.kernel
    def total(x: Ints) -> ti.i32:
        result = 0
        for i in x:
            block.sync()
            result += x[i]
        return result

    x = ints(128 * 3 + 5)
    assert total(x) == x.sum()
