"""Reading and writing the rows of LIBSVM's files: some numbers, then `index:value` entries."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport strncmp

from fastsvm._files.decimals cimport (
    LONGEST_NUMBER,
    is_digit,
    read_number,
    write_integer,
    write_number,
)

import numpy as np

cdef int64_t LARGEST_INDEX = INT32_MAX
MAX_INDEX = LARGEST_INDEX


cpdef enum Fault:
    NO_FAULT
    BAD_LEADING
    BAD_ENTRY
    BAD_VALUE
    LARGE_INDEX
    FALLING_INDEX


cdef struct Parser:
    const char* at  # After a fault, the start of the word that caused it.
    double* leading
    int32_t* indices
    double* values
    Py_ssize_t n_entries


cdef inline bint is_blank(char character) noexcept nogil:
    return character == c" " or character == c"\t" or character == c"\v" or character == c"\f"


cdef inline bint is_newline(char character) noexcept nogil:
    return character == c"\n" or character == c"\r"


cdef inline bint ends_row(char character) noexcept nogil:
    return is_newline(character) or character == c"#"


cdef inline const char* skip_blanks(const char* p) noexcept nogil:
    while is_blank(p[0]):
        p += 1
    return p


cdef inline const char* read_word(const char* p, double* value) noexcept nogil:
    """Read a finite number that is a whole word, and go on to the next word. NULL if it is not."""
    p = read_number(p, value)
    if p == NULL or not (is_blank(p[0]) or ends_row(p[0])) or fabs(value[0]) == INFINITY:
        return NULL
    return skip_blanks(p)


cdef Fault parse_row(Parser* parser, Py_ssize_t n_leading) noexcept nogil:
    cdef const char* p = parser.at
    cdef int64_t index, previous = -1
    cdef double query
    for _ in range(n_leading):
        p = read_word(p, parser.leading)
        if p == NULL:
            return BAD_LEADING
        parser.at = p
        parser.leading += 1
    if p[0] == c"q" and strncmp(p, b"qid:", 4) == 0:
        p = read_word(p + 4, &query)
        if p == NULL:
            return BAD_VALUE
        parser.at = p
    while not ends_row(p[0]):
        index = 0
        while is_digit(p[0]):
            index = min(10 * index + (p[0] - c"0"), LARGEST_INDEX + 1)
            p += 1
        if p[0] != c":" or p == parser.at:
            return BAD_ENTRY
        if not previous < index <= LARGEST_INDEX:
            return LARGE_INDEX if index > LARGEST_INDEX else FALLING_INDEX
        p = read_word(skip_blanks(p + 1), parser.values + parser.n_entries)
        if p == NULL:
            return BAD_VALUE
        parser.indices[parser.n_entries] = previous = index
        parser.n_entries += 1
        parser.at = p
    return NO_FAULT


def parse_rows(bytes text not None, Py_ssize_t n_leading):
    """Parse whole lines. Return the rows, the lines read, a `Fault` and that fault's offset.

    The rows are `leading`, CSR's `starts`, `indices` and `values`, and each one's line from 0.
    """
    if len(text) >= 2**31 or not text.endswith((b"\n", b"\r")):  # That end stops every loop.
        raise ValueError("The text must be under 2 GiB and end with a line break.")
    cdef const char* begin = text
    cdef Py_ssize_t size = len(text), n_rows = 0, line = 0, i
    cdef uint32_t n_colons = 0, n_breaks = 0  # Narrow counters fit more to a vector.
    with nogil:
        for i in range(size):
            n_colons += begin[i] == c":"
            n_breaks += (begin[i] == c"\n") | (begin[i] == c"\r")
    cdef Py_ssize_t most_rows = min(n_breaks, size // (2 * n_leading)) + 1
    leading = np.empty((most_rows, n_leading))
    starts, lines = np.zeros((2, most_rows + 1), dtype=np.intp)
    indices, values = np.empty(n_colons + 1, dtype=np.int32), np.empty(n_colons + 1)
    cdef double[:, ::1] leading_view = leading
    cdef Py_ssize_t[::1] start_of = starts, line_of = lines
    cdef int32_t[::1] index_view = indices
    cdef double[::1] value_view = values
    cdef Parser parser = Parser(begin, &leading_view[0, 0], &index_view[0], &value_view[0], 0)
    cdef Fault fault = NO_FAULT
    with nogil:
        while parser.at < begin + size:
            if parser.at[0] == c"\xef" and strncmp(parser.at, b"\xef\xbb\xbf", 3) == 0:
                parser.at += 3  # On any line, because files that start with one get joined.
            parser.at = skip_blanks(parser.at)
            if not ends_row(parser.at[0]):
                fault = parse_row(&parser, n_leading)
                if fault:
                    break
                line_of[n_rows], start_of[n_rows + 1] = line, parser.n_entries
                n_rows += 1
            while not is_newline(parser.at[0]):
                parser.at += 1
            parser.at += 1 + (parser.at[0] == c"\r" and parser.at[1] == c"\n")
            line += 1
    i = start_of[n_rows]
    rows = leading[:n_rows], starts[: n_rows + 1], indices[:i], values[:i], lines[:n_rows]
    return rows, line, fault, parser.at - begin


cdef inline char* put(char* p, char character) noexcept:
    p[0] = character
    return p + 1


def format_rows(
    const double[:, ::1] leading not None, const Py_ssize_t[::1] leading_digits not None,
    const Py_ssize_t[::1] starts not None, const Py_ssize_t[::1] indices not None,
    const double[::1] values not None, int digits, bint closing_space,
):
    """The lines for these rows. Digits are as for `write_number`, and `starts` rises from 0."""
    cdef Py_ssize_t n_rows = leading.shape[0], row, k
    cdef char[::1] text = np.empty(
        (LONGEST_NUMBER + 2) * leading.size + (LONGEST_NUMBER + 21) * starts[n_rows] + n_rows + 1,
        dtype=np.int8,
    )
    cdef char* p = &text[0]
    for row in range(n_rows):
        for k in range(leading.shape[1]):
            p = put(write_number(p, leading[row, k], leading_digits[k]), c" ")
        for k in range(starts[row], starts[row + 1]):
            p = put(write_integer(p, indices[k]), c":")
            p = put(write_number(p, values[k], digits), c" ")
        p = put(p if closing_space else p - 1, c"\n")
    return (&text[0])[: p - &text[0]]
