"""One-pass checks of input, which take microseconds on small arrays."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from fastsvm._runtime.thread_pool cimport parallel_chunks

import numpy as np

cdef enum:
    LABEL_REACH = 64
    WORDS_AT_ONCE = 1 << 18

ctypedef fused index:
    int32_t
    int64_t


cdef struct Scan:
    const uint32_t* words
    bint single, found


def all_finite(values, int n_threads=1):
    """For a contiguous, aligned array of float32 or float64."""
    cdef const uint32_t[::1] words = values.reshape(-1).view("u4")
    if not words.shape[0]:
        return True
    cdef Scan scan = Scan(&words[0], values.itemsize == 4, False)
    with nogil:
        parallel_chunks(scan_words, &scan, words.shape[0], WORDS_AT_ONCE, n_threads)
    return not scan.found


cdef void scan_words(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil:
    cdef Scan* scan = <Scan*>context
    if any_special(scan.words + first, stop - first, scan.single):
        scan.found = True


cdef bint any_special(const uint32_t* words, Py_ssize_t n, bint single) noexcept nogil:
    """Adding one to an exponent of all ones carries into the sign bit."""
    cdef uint32_t carries = 0
    cdef int64_t wide_carries = 0
    cdef Py_ssize_t k
    if single:
        for k in range(n):
            carries |= (words[k] & 0x7F800000u) + 0x00800000u
        return carries >> 31
    for k in range(n // 2):
        wide_carries |= ((<const int64_t*>words)[k] >> 52 & 0x7FF) + 1
    return wide_carries >> 11


def is_canonical(const index[::1] indices, const index[::1] starts, Py_ssize_t n_columns):
    """Whether these CSR arrays agree, and each row's indices are in range and increase."""
    cdef Py_ssize_t n_rows = starts.shape[0] - 1, row, k
    cdef int64_t previous
    cdef bint good = n_rows >= 0 and starts[0] == 0 and starts[n_rows] == indices.shape[0]
    with nogil:
        for row in range(n_rows):
            good = good and starts[row] <= starts[row + 1] <= indices.shape[0]
            if not good:
                break
            previous = -1
            for k in range(starts[row], starts[row + 1]):
                good &= previous < indices[k]
                previous = indices[k]
            good &= previous < n_columns
    return good


def encode_small_labels(y):
    """What `np.unique(y, return_inverse=True)` gives, if y has several whole numbers and all are
    near zero. Otherwise None."""
    if y.dtype.kind not in "biuf":
        return None
    cdef const double[::1] values = y.astype(np.float64)
    cdef Py_ssize_t codes[2 * LABEL_REACH]
    cdef Py_ssize_t n_classes = 0, t
    memset(codes, 0, sizeof(codes))
    for t in range(values.shape[0]):
        if not (-LABEL_REACH <= values[t] < LABEL_REACH and values[t] == <int>values[t]):
            return None
        codes[<int>values[t] + LABEL_REACH] = True
    classes = [t - LABEL_REACH for t in range(2 * LABEL_REACH) if codes[t]]
    for t in range(2 * LABEL_REACH):
        codes[t], n_classes = n_classes, n_classes + codes[t]
    labels = np.empty(values.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] out = labels
    for t in range(values.shape[0]):
        out[t] = codes[<int>values[t] + LABEL_REACH]
    return (np.array(classes, dtype=y.dtype), labels) if n_classes > 1 else None
