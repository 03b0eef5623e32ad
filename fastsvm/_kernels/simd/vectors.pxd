# The few vector operations that compilers do not find, or keep in registers, from plain loops.
# Each instruction set's build defines VECTOR_BYTES.

from libc.stdint cimport int32_t


cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    /* Eight registers are enough independent sums to hide the adder's latency. */
    #define STRIP_FLOATS (2 * VECTOR_BYTES)
    #define STRIP_DOUBLES VECTOR_BYTES
    /* A block of products fills three quarters of the registers. */
    #define BLOCK_ROWS 6
    #if VECTOR_BYTES == 64 || defined(__aarch64__)
      #define BLOCK_VECTORS 4
    #else
      #define BLOCK_VECTORS 2
    #endif
    #ifdef _MSC_VER
      #define ALWAYS_INLINE __forceinline
    #else
      #define ALWAYS_INLINE inline __attribute__((always_inline))
    #endif
    #undef CYTHON_INLINE
    #define CYTHON_INLINE ALWAYS_INLINE

    #if defined(__SSE2__) || defined(_M_X64)
      #include <immintrin.h>
      #if VECTOR_BYTES == 64
        #define OP(name) _mm512_##name
        typedef __m512 Floats; typedef __m512d Doubles; typedef __m512i Bits;
      #elif VECTOR_BYTES == 32
        #define OP(name) _mm256_##name
        typedef __m256 Floats; typedef __m256d Doubles; typedef __m256i Bits;
      #else
        #define OP(name) _mm_##name
        typedef __m128 Floats; typedef __m128d Doubles; typedef __m128i Bits;
      #endif
      #if VECTOR_BYTES == 16
        #define MULTIPLY_ADD(kind, sums, x, z) OP(add_##kind)(sums, OP(mul_##kind)(x, z))
      #else
        #define MULTIPLY_ADD(kind, sums, x, z) OP(fmadd_##kind)(x, z, sums)
      #endif
      #define add_floats(sums, x, z) MULTIPLY_ADD(ps, sums, x, z)
      #define add_doubles(sums, x, z) MULTIPLY_ADD(pd, sums, x, z)
      #define spread_float OP(set1_ps)
      #define spread_double OP(set1_pd)
      #define HAS_PAIRS 1

      #ifdef __GNUC__
        /* With lanes of another width, GCC copies every sum in every step. */
        typedef int32_t Integers __attribute__((vector_size(VECTOR_BYTES), may_alias));
        #define has_vnni() (VECTOR_BYTES == 64 && __builtin_cpu_supports("avx512vnni"))
        #define to_floats(sums) OP(cvtepi32_ps)((Bits)(sums))
        static ALWAYS_INLINE Integers add_pairs(Integers sums, int32_t x, Integers z, int vnni) {
          #if VECTOR_BYTES == 64
            if (vnni) {  /* The intrinsic would need a build of its own. */
                __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(OP(set1_epi32)(x)), "v"(z));
                return sums;
            }
          #endif
            sums += (Integers)OP(madd_epi16)(OP(set1_epi32)(x), (Bits)z);
            __asm__("" : "+v"(sums));  /* Or GCC puts additions off, and runs out of registers. */
            return sums;
        }
      #else
        typedef Bits Integers;
        #define has_vnni() 0
        #define to_floats OP(cvtepi32_ps)
        #define add_pairs(sums, x, z, _) OP(add_epi32)(sums, OP(madd_epi16)(OP(set1_epi32)(x), z))
      #endif

      static ALWAYS_INLINE void transpose_square(
          const char* from, size_t from_step, char* to, size_t to_step, size_t size
      ) {
          __m128 a = _mm_loadu_ps((const float*)from), c, d;
          __m128 b = _mm_loadu_ps((const float*)(from + from_step));
          if (size == 8) {
              _mm_storeu_ps((float*)to, _mm_movelh_ps(a, b));
              _mm_storeu_ps((float*)(to + to_step), _mm_movehl_ps(b, a));
              return;
          }
          c = _mm_loadu_ps((const float*)(from + 2 * from_step));
          d = _mm_loadu_ps((const float*)(from + 3 * from_step));
          _MM_TRANSPOSE4_PS(a, b, c, d);
          _mm_storeu_ps((float*)to, a);
          _mm_storeu_ps((float*)(to + to_step), b);
          _mm_storeu_ps((float*)(to + 2 * to_step), c);
          _mm_storeu_ps((float*)(to + 3 * to_step), d);
      }
    #else
      #ifdef _MSC_VER  /* It has no operators for vectors. */
        #include <arm_neon.h>
        typedef float32x4_t Floats; typedef float64x2_t Doubles; typedef int32x4_t Integers;
        #define add_floats vfmaq_f32
        #define add_doubles vfmaq_f64
        #define spread_float vdupq_n_f32
        #define spread_double vdupq_n_f64
        #define to_floats vcvtq_f32_s32
      #else
        typedef float Floats __attribute__((vector_size(16), may_alias));
        typedef double Doubles __attribute__((vector_size(16), may_alias));
        typedef int32_t Integers __attribute__((vector_size(16), may_alias));
        #define add_floats(sums, x, z) ((sums) + (x) * (z))
        #define add_doubles add_floats
        #define spread_float(x) ((Floats){x, x, x, x})
        #define spread_double(x) ((Doubles){x, x})
        #define to_floats(sums) __builtin_convertvector(sums, Floats)
      #endif
      #define HAS_PAIRS 0
      #define has_vnni() 0

      static ALWAYS_INLINE Integers add_pairs(Integers sums, int32_t x, Integers z, int vnni) {
          int16_t left[2], right[8];
          int32_t totals[4];
          memcpy(totals, &sums, 16);
          memcpy(left, &x, 4);
          memcpy(right, &z, 16);
          for (int lane = 0; lane < 4; lane++)
              totals[lane] += left[0] * right[2 * lane] + left[1] * right[2 * lane + 1];
          memcpy(&sums, totals, 16);
          return sums;
      }

      static ALWAYS_INLINE void transpose_square(
          const char* from, size_t from_step, char* to, size_t to_step, size_t size
      ) {
          for (size_t r = 0; r < 16 / size; r++)
              for (size_t c = 0; c < 16 / size; c++)
                  memcpy(to + r * to_step + c * size, from + c * from_step + r * size, size);
      }
    #endif
    static const Integers NO_INTEGERS = {0};
    """
    enum:
        VECTOR_BYTES
        STRIP_FLOATS
        STRIP_DOUBLES
        BLOCK_ROWS
        BLOCK_VECTORS
        HAS_PAIRS  # Whether pairs of 16-bit integers are multiplied sooner than floats.

    ctypedef struct Floats:
        pass
    ctypedef struct Doubles:
        pass
    ctypedef struct Integers:
        pass
    const Integers NO_INTEGERS

    Floats spread_float(float x) nogil
    Doubles spread_double(double x) nogil
    Floats to_floats(Integers sums) nogil
    # sums + x * z.
    Floats add_floats(Floats sums, Floats x, Floats z) nogil
    Doubles add_doubles(Doubles sums, Doubles x, Doubles z) nogil
    # Here x and each lane of z hold two 16-bit integers, and both products are added.
    Integers add_pairs(Integers sums, int32_t x, Integers z, bint vnni) nogil
    bint has_vnni() nogil
    # A square of 16 bytes a side, of items of this size. The steps are in bytes.
    void transpose_square(
        const char* source, size_t source_step, char* target, size_t target_step, size_t size
    ) nogil
