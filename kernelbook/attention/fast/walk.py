"""The loops of flash attention: each strip of rows visits every tile of keys that it can see."""

import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from kernelbook.attention.fast import hidden, softmax
from kernelbook.attention.fast.products import SPARE, Products, element
from kernelbook.attention.fast.softmax import HEAD, LOWEST, QUERY, TOP, TOTAL, Masks
from kernelbook.core.arrays import Array, Floats
from kernelbook.jit import simd
from kernelbook.jit.compiler import Kernel, helper, kernel, reads, writes
from kernelbook.jit.memory import aligned_empty, aligned_zeros


class Strip(NamedTuple):
    """The working memory of one strip."""

    places: Array  # [HEAD or QUERY, row]
    running: Floats  # [TOP or TOTAL, row]
    queries: Floats  # in the order of `Products.query_slot`, with zeros after the last dimension
    outs: Floats  # [dim, row], not yet divided by the total


def scratch(products: Products, strips: int, d: int) -> tuple[Array, ...]:
    """This thread's strips, and its tile of scores and of mask terms. No size counts tokens."""
    return _scratch(threading.get_ident(), products, strips, d)


# Allocating would be a good part of decoding one token.
@lru_cache(64)
def _scratch(thread: int, products: Products, strips: int, d: int) -> tuple[Array, ...]:
    places = np.empty((strips, 2, products.rows), np.int64)
    running = np.empty(places.shape, np.float32)
    vectors = aligned_zeros((strips, 2, d + SPARE, products.rows))
    return places, running, vectors, aligned_empty((2, products.key_tile + SPARE, products.rows))


@helper
def pick(strips: Any, number: int) -> Strip:
    places, running, vectors = strips
    return Strip(places[number], running[number], vectors[number, 0], vectors[number, 1])


def strip_starter(rows: int, query_slot: Any) -> Any:
    @helper
    def start_strip(strip: Strip, q: Floats, kv_head: int, group_size: int, first_row: int) -> None:
        """A query's heads are neighbouring rows, as they see the same keys.

        Spare rows repeat the last real one, so nothing later has to know about them.
        """
        _, queries, d = q.shape
        for row in range(strip.places.shape[1]):
            query, member = divmod(min(first_row + row, queries * group_size - 1), group_size)
            head = kv_head * group_size + member
            strip.places[HEAD, row], strip.places[QUERY, row] = head, query
            strip.running[TOP, row], strip.running[TOTAL, row] = LOWEST, 0
            for dim in range(d):
                simd.store(strip.queries, query_slot(dim, row), simd.load(q, (head, query, dim), 1))
        for dim in range(d):
            simd.store(strip.outs, dim * rows, simd.zeros(np.float32, rows))

    return start_strip


@helper
def finish_strip(strip: Strip, out: Floats, lse: Floats) -> None:
    """A row that saw no key has a total of 0. Its output is 0 and its log-sum-exp is -inf."""
    rows = strip.places.shape[1]
    for row in range(rows):
        head, query = strip.places[HEAD, row], strip.places[QUERY, row]
        total = strip.running[TOTAL, row]
        lse[head, query] = strip.running[TOP, row] + np.log(total)
        normaliser = np.float32(0) if total == 0 else np.float32(1) / total
        for dim in range(out.shape[2]):
            out[head, query, dim] = element(strip.outs, dim * rows + row) * normaliser


def tile_visitor(products: Products) -> Any:
    rows, _, key_tile, _, score, accumulate = products
    read_masks, add_mask = softmax.mask_reader(rows), softmax.mask_adder(rows)
    weigh, accumulate_seen = softmax.weigher(rows), hidden.careful_accumulator(rows)

    @helper
    def visit(strip: Strip, head: Any, first: int, masks: Masks, scale: Any, tile: Floats) -> None:
        """Bring a strip up to date with the tile of keys that starts at `first`."""
        (batch, k, v), scores, terms = head, tile[0], tile[1]
        end = min(first + key_tile, len(k), strip.places[QUERY, rows - 1] + masks.offset + 1)
        if end <= first:
            return
        on_diagonal = end - 1 > strip.places[QUERY, 0] + masks.offset
        masked = on_diagonal or masks.allowed.size + masks.bias.size > 0
        if masked:
            any_seen, masked = read_masks(masks, batch, strip.places, first, end - first, terms)
            if not any_seen:
                return
        keys, values = k[first:end], v[first:end]
        score(keys, strip.queries, scale, scores)
        if masked:
            add_mask(scores, len(keys), terms)
        rescale = weigh(scores, len(keys), strip.running)
        if masked and not hidden.all_finite(values):
            accumulate_seen(values, scores, terms, rescale, strip.outs)
        else:
            accumulate(values, scores, rescale, strip.outs)

    return visit


_SIGNATURE = (
    *[reads(np.float32, 4)] * 3,
    *(reads(np.uint8, 4, strided=True), reads(np.float32, 4, strided=True), int, np.float32),
    *(writes(np.float32, 4), writes(np.float32, 3)),
    *(writes(np.int64, 3), writes(np.float32, 3), writes(np.float32, 4), writes(np.float32, 3)),
    *(int, int),
)


@cache
def flash_kernel(products: Products) -> Kernel:
    """A job is a few strips of one head of K and V. The kernel does jobs `start` to `stop`."""
    rows, key_tile = products.rows, products.key_tile
    start_strip, visit = strip_starter(rows, products.query_slot), tile_visitor(products)

    @kernel(*_SIGNATURE)
    def attend(
        q: Floats, k: Floats, v: Floats,
        allowed: Array, bias: Floats, offset: int, scale: Any,
        out: Floats, lse: Floats,
        places: Array, running: Floats, vectors: Floats, tile: Floats,
        start: int, stop: int,
    ) -> None:  # fmt: skip
        masks, strips = Masks(allowed, bias, offset), (places, running, vectors)
        kv_heads, group_size = k.shape[1], q.shape[1] // k.shape[1]
        strips_in_head, strips_in_job = -(-group_size * q.shape[2] // rows), len(places)
        for job in range(start, stop):
            pair, block = divmod(job, -(-strips_in_head // strips_in_job))
            batch, kv_head = divmod(pair, kv_heads)
            head = (batch, k[batch, kv_head], v[batch, kv_head])
            used = min(strips_in_job, strips_in_head - block * strips_in_job)
            for n in range(used):
                first_row = (block * strips_in_job + n) * rows
                start_strip(pick(strips, n), q[batch], kv_head, group_size, first_row)
            end = min(k.shape[2], places[used - 1, QUERY, rows - 1] + offset + 1)
            for first in range(0, end, key_tile):
                for n in range(used):
                    visit(pick(strips, n), head, first, masks, scale, tile)
            for n in range(used):
                finish_strip(pick(strips, n), out[batch], lse[batch])

    return attend
