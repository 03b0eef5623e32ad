"""Finding the rows that are equal byte for byte, with a hash table."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp

import numpy as np


cdef struct Words:
    const uint32_t* values
    const Py_ssize_t* starts  # Of each row.


cdef inline uint64_t mix(uint64_t key, const Words* part, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(part.starts[row], part.starts[row + 1]):
        key = ((key << 23 | key >> 41) ^ part.values[k]) * <uint64_t>0x9E3779B97F4A7C15ULL
    return key


cdef inline bint are_equal(const Words* part, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t n = part.starts[i + 1] - part.starts[i]
    return n == part.starts[j + 1] - part.starts[j] and not memcmp(
        part.values + part.starts[i], part.values + part.starts[j], 4 * n
    )


def first_equal(parts, const Py_ssize_t[::1] rows):
    """For each of `rows`, the first of them that equals it in each of up to three parts.

    A part is an array of uint32, and where each row starts in it.
    """
    cdef Words words[3]
    cdef const uint32_t[::1] values
    cdef const Py_ssize_t[::1] starts
    cdef Py_ssize_t n_parts = 0, k, p, slot
    for values, starts in parts:
        if values.shape[0]:
            words[n_parts] = Words(&values[0], &starts[0])
            n_parts += 1
    cdef int bits = int(2 * rows.shape[0]).bit_length()
    firsts = np.empty(rows.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] out = firsts, table = np.full(1 << int(bits), -1, dtype=np.intp)
    cdef uint64_t key
    cdef bint found
    with nogil:
        for k in range(rows.shape[0]):
            key = 1
            for p in range(n_parts):
                key = mix(key, &words[p], rows[k])
            slot, found = key >> (64 - bits), False
            while not found:
                if table[slot] < 0:
                    table[slot] = rows[k]
                out[k], found = table[slot], True
                for p in range(n_parts if out[k] != rows[k] else 0):
                    found = found and are_equal(&words[p], rows[k], out[k])
                slot = (slot + 1) & (table.shape[0] - 1)
    return firsts
