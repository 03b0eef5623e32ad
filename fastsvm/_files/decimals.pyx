"""Decimal text to float64 and back, correctly rounded and the same in every locale.

Both ways multiply by the top 64 bits of a power of ten, as in Lemire's "Number parsing at a
gigabyte per second" (2021). That product is within two units of the truth. Where this leaves the
rounding open, Python's own exact conversion decides.
"""

from cpython.conversion cimport PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.math cimport fabs, floor, signbit
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset, strlen


cdef enum:
    REACH = 342  # Of the table, in powers of ten each way.

# 10^k is POWER_BITS[REACH + k] * 2^POWER_SHIFT[REACH + k], rounded down.
cdef uint64_t POWER_BITS[2 * REACH + 1]
cdef int POWER_SHIFT[2 * REACH + 1]
cdef double EXACT_POWERS[23]
cdef uint64_t WHOLE_POWERS[20]
cdef uint64_t ONE = 1


cdef fill_tables():
    cdef int k
    cdef object power = 1
    for k in range(REACH + 1):
        length = power.bit_length()
        POWER_BITS[REACH - k] = (<object>1 << length + 63) // (power + (k == 0))
        POWER_SHIFT[REACH - k] = -length - 63
        POWER_BITS[REACH + k], POWER_SHIFT[REACH + k] = (power << 64) >> length, length - 64
        if k < 23:
            EXACT_POWERS[k] = power
        if k < 20:
            WHOLE_POWERS[k] = power
        power *= 10


fill_tables()


cdef inline uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil:
    cdef uint64_t mask = (ONE << 32) - 1
    cdef uint64_t first = (a >> 32) * (b & mask) + ((a & mask) * (b & mask) >> 32)
    cdef uint64_t second = (a & mask) * (b >> 32) + (first & mask)
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline bint round_off(uint64_t* value, int n_bits, uint64_t error) noexcept nogil:
    """Drop the low bits of a value that may be up to `error` too small, unless that is in doubt."""
    cdef uint64_t half = ONE << (n_bits - 1), dropped = value[0] & (2 * half - 1)
    value[0] = (value[0] >> n_bits) + (dropped > half)
    return half - dropped > error  # It wraps round if dropped is larger.


cdef inline bint to_double(
    uint64_t digits, int64_t exponent, uint64_t error, double* value
) noexcept nogil:
    """digits * 10^exponent. False if the rounding is open, or the result is not a normal number."""
    if digits <= ONE << 53 and -22 <= exponent <= 22:  # Both are exact, so it rounds only once.
        value[0] = <double><int64_t>digits
        if exponent < 0:
            value[0] /= EXACT_POWERS[-exponent]
        else:
            value[0] *= EXACT_POWERS[exponent]
        return True
    if digits == 0 or not -REACH <= exponent <= REACH:
        return False
    # The conversion may round up to the next power of two, which leaves one leading zero.
    cdef int zeros = max(0, 1086 - <int>(bits_of(<double>digits) >> 52))
    zeros += not (digits << zeros) >> 63
    cdef uint64_t product = high_product(digits << zeros, POWER_BITS[REACH + exponent])
    cdef int n_dropped = 10 + <int>(product >> 63)
    cdef int biased = POWER_SHIFT[REACH + exponent] + 64 - zeros + n_dropped + 1075
    if not (round_off(&product, n_dropped, error) and 1 <= biased <= 2045):
        return False
    product += <uint64_t>(biased - 1) << 52  # Its leading bit adds the last 1 to the exponent.
    memcpy(value, &product, 8)
    return True


cdef double exact_number(const char* text, Py_ssize_t length) noexcept with gil:
    return float(text[:length])


cdef const char* read_number(const char* text, double* value) noexcept nogil:
    """Read a decimal number and return its end, or NULL. Too large a one becomes infinite."""
    cdef bint negative = text[0] == c"-", falling
    cdef const char* start = text + (negative or text[0] == c"+")
    cdef const char* p = start
    cdef const char* point = NULL
    cdef uint64_t digits = 0, error = 2
    cdef int64_t exponent = 0, written = 0
    while is_digit(p[0]):
        digits = 10 * digits + (p[0] - c"0")
        p += 1
    if p[0] == c".":
        point = p = p + 1
        while is_digit(p[0]):
            digits = 10 * digits + (p[0] - c"0")
            p += 1
        exponent = point - p
    cdef Py_ssize_t n_digits = p - start - (point != NULL)
    if n_digits == 0:
        return NULL
    if n_digits > 19:  # They may have overflowed, so take the first 19 that count.
        digits = 0
        while start < p and digits < WHOLE_POWERS[18]:
            if start[0] != c".":
                digits = 10 * digits + (start[0] - c"0")
                n_digits -= 1
            start += 1
        exponent += n_digits
        error += 19 * (n_digits > 0)
    if p[0] == c"e" or p[0] == c"E":
        falling = p[1] == c"-"
        p += 1 + (falling or p[1] == c"+")
        if not is_digit(p[0]):
            return NULL
        while is_digit(p[0]):
            written = min(10 * written + (p[0] - c"0"), <int64_t>1 << 40)
            p += 1
        exponent += -written if falling else written
    if not to_double(digits, exponent, error, value):
        value[0] = exact_number(text, p - text)
    elif negative:
        value[0] = -value[0]
    return p


cdef char* write_integer(char* text, uint64_t value) noexcept nogil:
    cdef int length = 1, place
    while length < 20 and value >= WHOLE_POWERS[length]:
        length += 1
    for place in range(length - 1, -1, -1):
        text[place] = c"0" + value % 10
        value //= 10
    return text + length


cdef bint to_digits(double size, int n_digits, uint64_t* digits, int* exponent) noexcept nogil:
    """The first digits of a positive number, and the power of ten of the very first."""
    cdef uint64_t bits = bits_of(size)
    cdef int biased = bits >> 52, power, n_dropped
    if not 1 <= biased <= 2046:
        return False
    exponent[0] = <int>floor((biased - 1023) * 0.30102999566398120)  # Right, or one too small.
    while True:
        power = REACH + n_digits - 1 - exponent[0]
        digits[0] = high_product(bits << 11 | ONE << 63, POWER_BITS[power])
        n_dropped = 1022 - biased - POWER_SHIFT[power]
        if digits[0] >> n_dropped < WHOLE_POWERS[n_digits]:
            break
        exponent[0] += 1
    if not round_off(digits, n_dropped, 2):
        return False
    if digits[0] == WHOLE_POWERS[n_digits]:
        digits[0] //= 10
        exponent[0] += 1
    return True


cdef bint to_fewest_digits(double size, uint64_t* digits, int* exponent) noexcept nogil:
    cdef double read_back = 0
    cdef int n_digits
    for n_digits in range(15, 17):
        if not to_digits(size, n_digits, digits, exponent):
            return False
        if not to_double(digits[0], exponent[0] + 1 - n_digits, 2, &read_back):
            return False
        if read_back == size:
            return True
    return to_digits(size, 17, digits, exponent)


cdef char* lay_out(char* text, uint64_t digits, int exponent, int widest) noexcept nogil:
    """As printf's %g does: no trailing zeros, and an exponent only for small and large numbers."""
    while digits % 10000 == 0:
        digits //= 10000
    while digits % 10 == 0:
        digits //= 10
    if -4 <= exponent < 0:
        memcpy(text, b"0.000", 5)
        return write_integer(text + 1 - exponent, digits)
    cdef bint plain = 0 <= exponent < widest
    cdef Py_ssize_t length = write_integer(text, digits) - text
    cdef Py_ssize_t whole = exponent + 1 if plain else 1
    if length > whole:
        memmove(text + whole + 1, text + whole, length - whole)
        text[whole] = c"."
        text += length + 1
    else:
        memset(text + length, c"0", whole - length)
        text += whole
    if plain:
        return text
    text[0], text[1], text[2] = c"e", c"-" if exponent < 0 else c"+", c"0"
    exponent = abs(exponent)
    return write_integer(text + 2 + (exponent < 10), exponent)


cdef char* write_number(char* text, double value, int n_digits) except NULL:
    """Write what `%.{n_digits}g` does, for 2 to 17 digits, or for 0 enough to read back exactly."""
    cdef double size = fabs(value)
    cdef int widest = n_digits or 16, exponent = 0
    cdef uint64_t digits = 0
    cdef bint known
    if signbit(value):
        text[0] = c"-"
        text += 1
    if size < EXACT_POWERS[widest] and size == <int64_t>size:
        return write_integer(text, <int64_t>size)
    if n_digits:
        known = to_digits(size, n_digits, &digits, &exponent)
    else:
        known = to_fewest_digits(size, &digits, &exponent)
    if known:
        return lay_out(text, digits, exponent, widest)
    cdef char* exact = PyOS_double_to_string(size, c"g" if n_digits else c"r", n_digits, 0, NULL)
    cdef size_t length = strlen(exact)
    memcpy(text, exact, length)
    PyMem_Free(exact)
    return text + length
