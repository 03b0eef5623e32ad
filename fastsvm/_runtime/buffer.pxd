# Scratch memory that grows without the GIL.

from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc


cdef struct Buffer:
    void* allocation
    char* data
    size_t size


cdef inline bint reserve(Buffer* buffer, size_t size) noexcept nogil:
    """Make room for `size` bytes, aligned to a cache line. Old contents may be lost."""
    if buffer.allocation and size <= buffer.size:
        return True
    free(buffer.allocation)
    buffer.size = size + size // 8
    buffer.allocation = malloc(buffer.size + 64)
    buffer.data = <char*>((<uintptr_t>buffer.allocation + 63) // 64 * 64)
    return buffer.allocation != NULL


cdef inline int require(bint allocated) except -1 nogil:
    if not allocated:
        with gil:
            raise MemoryError("fastsvm could not allocate its working memory.")
    return 0


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple
