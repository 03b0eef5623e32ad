"""The loops of k-means. Each tile of products is reduced while it is in the CPU cache."""

from libc.math cimport INFINITY, sqrt

from fastsvm._runtime.buffer cimport require, reserve, round_up
from fastsvm._kernels.evaluator cimport ROW_PADDING
from fastsvm._kernels.tiles cimport TILE, TiledEvaluator, Workspace
from fastsvm._kernels.loops cimport real
from fastsvm._kernels.samples cimport Samples
from fastsvm._runtime.thread_pool cimport parallel_chunks, threads_for

import numpy as np

cdef enum:
    MOVES_AT_ONCE = 64

# A close call is not trusted if the terms of a squared distance are this many times its size.
cdef double MOST_CANCELLATION = 100


# The bytes of X, if its rows are worth fetching ahead. Otherwise null.
cdef struct ShortRows:
    const unsigned char* data
    Py_ssize_t length


# `norms`, `labels` and `gaps` have an entry for each sample.
cdef struct Assignment:
    void* evaluator
    ShortRows short_rows
    const void* offsets
    const Py_ssize_t* columns
    const double* norms
    Py_ssize_t* labels
    double* gaps
    # A squared distance is within rounding * (its sample's norm + reach) of the truth.
    double rounding
    double reach
    bint has_cancelled, has_failed


cdef void keep_best(
    const real* products, real offset, real centre, real* least, real* second, real* label,
    Py_ssize_t n,
) noexcept nogil:
    """Labels have the type of the scores, so that one vector mask selects both."""
    cdef Py_ssize_t c
    cdef real score
    for c in range(n):
        # With least[c] read once, GCC joins the comparisons in a branch that NEON cannot take.
        score = offset - products[c]
        label[c] = max(label[c], centre if score < least[c] else <real>0)
        second[c] = min(second[c], max(score, least[c]))
        least[c] = min(score, least[c])


cdef ShortRows bytes_of(const unsigned char[:, ::1] rows) noexcept:
    return ShortRows(NULL, 0) if rows is None else ShortRows(&rows[0, 0], rows.shape[1])


cdef void fetch(ShortRows rows, const Py_ssize_t* samples, Py_ssize_t n) noexcept nogil:
    """Touch scattered rows, so that their cache misses overlap. Those of real work would not."""
    cdef volatile Py_ssize_t sink  # Keeps the compiler from dropping the loads.
    cdef Py_ssize_t c, at, touched = 0
    for c in range(n if rows.data else 0):
        for at in range(0, rows.length + 63, 64):
            touched += rows.data[samples[c] * rows.length + min(at, rows.length - 1)]
    sink = touched  # no-cython-lint


cdef bint label_tile(
    TiledEvaluator evaluator, Workspace* space, const real* offsets, Assignment* out
) noexcept nogil:
    cdef Py_ssize_t stride = round_up(space.n, ROW_PADDING), k = evaluator.loaded_rows.n
    cdef Py_ssize_t height = min(evaluator.tile_height, k), first = 0, r, c, i
    cdef double size, error, nearest
    if not (
        reserve(&space.buffers[TILE], (height + 3) * stride * sizeof(real))
        and evaluator.load_columns(space)
    ):
        return False
    cdef real* least = <real*>space.buffers[TILE].data
    cdef real* second = least + stride
    cdef real* label = second + stride
    cdef real* tile = label + stride
    for c in range(space.n):
        least[c], second[c], label[c] = <real>INFINITY, <real>INFINITY, 0
    while first < k and not evaluator.monitor.aborted():
        height = min(height, k - first)
        if not evaluator.fill(space, first, height, <char*>tile, stride):
            return False
        for r in range(height):
            keep_best(
                tile + r * stride, offsets[first + r], <real>(first + r), least, second, label,
                space.n,
            )
        first += height
    for c in range(space.n):
        i = space.samples[c]
        size, nearest = out.norms[i] + out.reach, out.norms[i] + 2 * least[c]
        error = out.rounding * size
        out.labels[i] = <Py_ssize_t>label[c]
        out.gaps[i] = (
            sqrt(max(out.norms[i] + 2 * second[c] - error, 0.0))
            - sqrt(max(nearest + error, 0.0))
        )
        if out.gaps[i] <= 0 and size > MOST_CANCELLATION * nearest:
            out.gaps[i], out.has_cancelled = -INFINITY, True
    return True


cdef void label_chunk(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Assignment* out = <Assignment*>context
    cdef Workspace* space = &(<TiledEvaluator>out.evaluator).workspaces[worker]
    space.samples, space.n = out.columns + first, stop - first
    fetch(out.short_rows, space.samples, space.n)
    if not (
        label_tile(<TiledEvaluator>out.evaluator, space, <const float*>out.offsets, out)
        if (<TiledEvaluator>out.evaluator).itemsize == 4
        else label_tile(<TiledEvaluator>out.evaluator, space, <const double*>out.offsets, out)
    ):
        out.has_failed = True


def assign(
    TiledEvaluator evaluator not None,
    const unsigned char[:, ::1] short_rows,
    const real[::1] offsets,
    const Py_ssize_t[::1] columns,
    const double[::1] norms,
    double rounding,
    Py_ssize_t[::1] labels,
    double[::1] gaps,
):
    """Label these columns of K with the first row that has the least `offsets[row] - K[row]`.

    A gap is a lower bound on how much farther away the second nearest centre is. It is
    minus infinity where cancellation has blurred the choice. Return whether that happened.
    """
    if evaluator.itemsize != sizeof(real):
        raise ValueError("The offsets must have the precision of the tiles.")
    if columns.shape[0] == 0:
        return False
    cdef Assignment out = Assignment(
        <void*>evaluator, bytes_of(short_rows), &offsets[0], &columns[0], &norms[0],
        &labels[0], &gaps[0], rounding, 0, False, False,
    )
    cdef Py_ssize_t[::1] rows = np.arange(offsets.shape[0], dtype=np.intp)
    cdef Py_ssize_t n = columns.shape[0], row
    for row in range(rows.shape[0]):
        out.reach = max(out.reach, 2 * offsets[row])
    cdef int n_threads = threads_for(evaluator.costs.entry * n * rows.shape[0], evaluator.n_threads)
    evaluator.loaded_rows.samples, evaluator.loaded_rows.n = &rows[0], rows.shape[0]
    require(evaluator.load_rows(&evaluator.loaded_rows))
    with nogil:
        parallel_chunks(label_chunk, &out, n, evaluator.tile_width, n_threads)
    evaluator.monitor.raise_if_aborted()
    require(not out.has_failed)
    return out.has_cancelled


def lower_gaps(double[::1] gaps, const Py_ssize_t[::1] labels, const double[::1] moves):
    """Take from each gap its own centre's move and the largest other one. Return the samples that
    have no gap left."""
    result = np.empty(gaps.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t n_lost = 0, i
    cdef double largest = 0, second = 0
    cdef double[::1] losses = np.empty(moves.shape[0])
    with nogil:
        for i in range(moves.shape[0]):
            largest, second = max(largest, moves[i]), max(second, min(largest, moves[i]))
        for i in range(moves.shape[0]):
            losses[i] = moves[i] + (second if moves[i] == largest else largest)
        for i in range(gaps.shape[0]):
            gaps[i] -= losses[labels[i]]
            out[n_lost] = i
            n_lost += not gaps[i] > 0
    return result[:n_lost]


def transfer(
    Samples samples not None,
    const unsigned char[:, ::1] short_rows,
    const double[::1] weights,
    const Py_ssize_t[::1] labels,
    Py_ssize_t[::1] members,
    double[:, ::1] sums,
    double[:, ::1] totals,
):
    """Move samples from their clusters in `members` (-1 for none) to those in `labels`.

    `totals` holds each cluster's weight, and its count of rows with any. Return how many moved.
    """
    cdef ShortRows rows = bytes_of(short_rows)
    cdef Py_ssize_t[MOVES_AT_ONCE] movers
    cdef Py_ssize_t n_moved = 0, n_seen = 0, n_movers, m, i, old, new
    with nogil:
        while n_seen < labels.shape[0]:
            n_movers = 0
            while n_seen < labels.shape[0] and n_movers < MOVES_AT_ONCE:
                movers[n_movers] = n_seen
                n_movers += members[n_seen] != labels[n_seen]
                n_seen += 1
            fetch(rows, movers, n_movers)
            for m in range(n_movers):
                i = movers[m]
                old, new, members[i] = members[i], labels[i], labels[i]
                samples.add_to(i, weights[i], &sums[new, 0])
                totals[new, 0] += weights[i]
                totals[new, 1] += weights[i] > 0
                if old >= 0:
                    samples.add_to(i, -weights[i], &sums[old, 0])
                    totals[old, 0] -= weights[i]
                    totals[old, 1] -= weights[i] > 0
            n_moved += n_movers
    return n_moved


def dense_distances(const real[:, ::1] X, const double[:, ::1] centres, const Py_ssize_t[::1] own):
    """Each row's squared distance from its own centre, from differences, so nothing cancels."""
    result = np.empty(X.shape[0])
    cdef double[::1] out = result
    cdef double total
    cdef Py_ssize_t i, f
    with nogil:
        for i in range(X.shape[0]):
            total = 0
            for f in range(X.shape[1]):
                total += (X[i, f] - centres[own[i], f]) ** 2
            out[i] = total
    return result


def own_products(Samples samples not None, const double[:, ::1] centres, const Py_ssize_t[::1] own):
    """Each sample's product with its own centre."""
    result = np.empty(samples.n_samples)
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(samples.n_samples):
            out[i] = samples.dot(i, &centres[own[i], 0])
    return result
