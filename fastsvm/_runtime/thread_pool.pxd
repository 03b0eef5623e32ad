# Does the items first:stop of a loop. No two running calls of one loop share a `worker`.
ctypedef void (*Body)(void* context, Py_ssize_t first, Py_ssize_t stop, int worker) noexcept nogil
ctypedef void (*Poll)(void* context) noexcept nogil

cdef enum:
    # Each thread is worth waking for about this many cycles of work.
    CYCLES_PER_THREAD = 40000
    # Threads then finish close together, and seldom meet at the counter.
    CHUNKS_PER_THREAD = 16


cdef void parallel_chunks(
    Body body, void* context, Py_ssize_t n, Py_ssize_t chunk, int n_threads
) noexcept nogil

cdef void parallel_tasks(
    Body body, Poll poll, void* context, Py_ssize_t n, int n_workers, int n_threads
) noexcept nogil


cdef inline int threads_for(double cycles, int n_threads) noexcept nogil:
    return <int>max(1.0, min(<double>n_threads, cycles / <double>CYCLES_PER_THREAD))


cdef inline void parallel_for(
    Body body, void* context, Py_ssize_t n, double item_cycles, int n_threads
) noexcept nogil:
    """For items that do not depend on how they are grouped. The work decides how many threads."""
    n_threads = threads_for(n * item_cycles, n_threads)
    cdef Py_ssize_t n_chunks = n_threads * CHUNKS_PER_THREAD if n_threads > 1 else 1
    parallel_chunks(body, context, n, n // n_chunks + 1, n_threads)
