// The part of OpenCL's standard library that the CPU's kernels use. Clang knows the language, and a
// driver would bring the library.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;

#define VECTOR_TYPE(type, n) typedef type type##n __attribute__((ext_vector_type(n)));
#define VECTOR_TYPES(t) VECTOR_TYPE(t, 2) VECTOR_TYPE(t, 4) VECTOR_TYPE(t, 8) VECTOR_TYPE(t, 16)
VECTOR_TYPES(char) VECTOR_TYPES(uchar) VECTOR_TYPES(short) VECTOR_TYPES(ushort)
VECTOR_TYPES(int) VECTOR_TYPES(uint) VECTOR_TYPES(long) VECTOR_TYPES(float)

#define INT_MAX 0x7FFFFFFF
#define M_LOG2E_F 1.44269504088896340736f

#define AS(type, ...) __builtin_astype((__VA_ARGS__), type)
#define as_float(x) AS(float, x)
#define as_int16(x) AS(int16, x)
#define as_uint16(x) AS(uint16, x)
#define as_float16(x) AS(float16, x)
#define convert_uint16(x) __builtin_convertvector(x, uint16)
#define convert_float16(x) __builtin_convertvector(x, float16)

typedef uint16 unaligned_uint16 __attribute__((aligned(4)));
typedef ushort16 unaligned_ushort16 __attribute__((aligned(2)));

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define sqrt __builtin_sqrtf
#define cos __builtin_cosf
#define sin __builtin_sinf
#define log __builtin_logf

// 1 + x is rounded, and the quotient corrects for that.
static inline __attribute__((always_inline)) float16 log1p(float16 x) {
    float16 sum = 1.0f + x;
    return sum == 1.0f ? x : __builtin_elementwise_log(sum) * (x / (sum - 1.0f));
}

#define vstore_half_rte(x, i, to) (((global ushort *)(to))[i] = to_fp16((float16)(x)).s0)

// These are no part of OpenCL.
#ifdef _WIN32
#define EXPORTED __attribute__((dllexport))
#else
#define EXPORTED __attribute__((visibility("default")))
#endif
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address))
// Makes the compiler load a word again when it is next needed, and not keep a copy on the stack.
#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")
