"""All that the solver sees of a kernel: blocks of K, products with K, and their costs."""

import numpy as np


cdef class Evaluator:
    """Serves one caller at a time. Rows and columns are indices of samples."""

    def block(
        self, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, bint symmetric=False,
        out=None,
    ):
        """K[rows][:, columns], as an array."""
        cdef Py_ssize_t m = rows.shape[0], n = columns.shape[0], r
        dtype = np.float32 if self.itemsize == 4 else np.float64
        block = np.empty((m, n), dtype) if out is None else out
        if block.shape != (m, n) or block.dtype != dtype or symmetric and m != n:
            raise ValueError("The block has the wrong shape or type.")
        if not block.size:
            return block
        cdef unsigned char[:, ::1] raw = block.view(np.uint8)
        cdef size_t[::1] targets = np.empty(m, dtype=np.uintp)
        with nogil:
            for r in range(m):
                targets[r] = <size_t>&raw[r, 0]
            self.compute_block(&rows[0], m, &columns[0], n, <void**>&targets[0], symmetric)
        return block

    cdef int compute_block(
        self, const Py_ssize_t* rows, Py_ssize_t m, const Py_ssize_t* columns, Py_ssize_t n,
        void** out, bint symmetric,
    ) except -1 nogil:
        """out[r] = K[rows[r], columns]. With `symmetric`, the two are the same."""
        raise NotImplementedError

    cdef int compute_row(
        self, const Py_ssize_t* row, const Py_ssize_t* columns, Py_ssize_t n, void* out,
        bint same_columns,
    ) except -1 nogil:
        """A block of one row. `same_columns` promises that the last call was for these too."""
        return self.compute_block(row, 1, columns, n, &out, False)

    cdef int add_product(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t m,
        const Py_ssize_t* columns, Py_ssize_t n, double* totals, void** keep,
    ) except -1 nogil:
        """totals += weights @ K[rows][:, columns]. Row r is copied to keep[r], if there is one."""
        raise NotImplementedError
