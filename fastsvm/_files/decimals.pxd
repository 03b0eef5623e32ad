from libc.stdint cimport uint64_t

cdef enum:
    LONGEST_NUMBER = 25  # Characters in "-1.2345678901234567e-308", and one to follow it.

cdef const char* read_number(const char* text, double* value) noexcept nogil
cdef char* write_number(char* text, double value, int digits) except NULL
cdef char* write_integer(char* text, uint64_t value) noexcept nogil


cdef inline bint is_digit(char character) noexcept nogil:
    return <unsigned char>(character - c"0") < 10
