// AVX2 and AVX-512 instructions, for drivers whose compiler is Clang with the host as its target.

#if !defined(__AVX2__) || !defined(__F16C__)
#error "the driver does not compile for AVX2"
#endif

typedef char Bytes256 __attribute__((vector_size(32)));
typedef short Shorts256 __attribute__((vector_size(32)));
typedef short Shorts512 __attribute__((vector_size(64)));
typedef ushort UShorts512 __attribute__((vector_size(64)));
typedef __fp16 Fp16x16 __attribute__((ext_vector_type(16), aligned(2)));

#ifdef __AVX512BW__
#define LOCALITY 3  // into L1, which is quicker on Zen 5
#else
#define LOCALITY 2  // into L2
#endif
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, LOCALITY)
#define LOAD_FP16(from) __builtin_convertvector(*(global const Fp16x16 *)(from), float16)

INLINE void store_fp16(float16 values, global half *to, const int stride) {
    short16 bits = (short16)(__builtin_ia32_vcvtps2ph256(values.lo, 0),
                             __builtin_ia32_vcvtps2ph256(values.hi, 0));
    UNROLLED_FOR (int i = 0; i < 16; i++) ((global short *)to)[i * stride] = bits[i];
}

// PoCL calls its built-in functions and does not inline them, and a call spills every register.
#undef min
#undef max
#undef vload16
#undef convert_float16
#undef convert_uint16
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) FAST_MAX(a, b)
#define vload16(i, from) load16((from) + 16 * (i))
#define convert_float16(v) __builtin_convertvector(v, float16)
#define convert_uint16(v) __builtin_convertvector(v, uint16)

typedef uint16 UnalignedUints __attribute__((aligned(4)));
typedef ushort16 UnalignedUshorts __attribute__((aligned(2)));
#define OVERLOADED INLINE __attribute__((overloadable))
OVERLOADED uint16 load16(global const uint *from) { return *(global const UnalignedUints *)from; }
OVERLOADED ushort16 load16(global const ushort *from) {
    return *(global const UnalignedUshorts *)from;
}

#define AS(type, value) __builtin_astype(value, type)

// An instruction on 64 bytes. AVX2 runs it as two instructions on 32 bytes.
#ifdef __AVX512BW__
typedef char Bytes512 __attribute__((vector_size(64)));
#define INSTRUCTION(name, Type, a, b) \
    AS(int16, __builtin_ia32_##name##512(AS(Type##512, a), AS(Type##512, b)))
#else
#define INSTRUCTION(name, Type, a, b)                                                       \
    (int16)(AS(int8, __builtin_ia32_##name##256(AS(Type##256, a.lo), AS(Type##256, b.lo))), \
            AS(int8, __builtin_ia32_##name##256(AS(Type##256, a.hi), AS(Type##256, b.hi))))
#endif

// Each byte of `indexes` selects one of the table's 16 bytes.
INLINE uint16 look_up_bytes(constant uint *table, uint16 indexes) {
    uint4 four = (uint4)(table[0], table[1], table[2], table[3]);
    uint16 repeated = (uint16)(four, four, four, four);
    return AS(uint16, INSTRUCTION(pshufb, Bytes, repeated, indexes));
}

// Makes the compiler load a word again when it is next needed, and not keep a copy on the stack.
#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")

// Stops the compiler from regrouping a chain of additions, which makes it run out of registers.
#ifdef __AVX512BW__
#define KEEP_ORDER(sum) __asm__("" : "+v"(sum))
#else
#define KEEP_ORDER(sum)                                      \
    do {                                                     \
        int8 lo = AS(int16, sum).lo, hi = AS(int16, sum).hi; \
        __asm__("" : "+x"(lo), "+x"(hi));                    \
        sum = AS(__typeof__(sum), (int16)(lo, hi));          \
    } while (0)
#endif

// ADD_DOT_INT8 and ADD_DOT_INT16 add the dot product of each lane of `a` and the word `b` to that
// lane's sum. The bytes of `a` are unsigned, and the bytes of `b` are signed. The results are the
// same with and without VNNI.
#if HAS_VNNI && defined(__AVX512BW__)

#define SUMS_IN_INT16 0
typedef int16 Int8Sum;
INLINE int16 widen_sum(Int8Sum sum) { return sum; }

// PoCL does not tell its compiler that the CPU has VNNI, so the instructions are in assembly.
#define VNNI(name, sum, a, b) __asm__(name " %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(b))
#define ADD_DOT_INT8(sum, a, b) VNNI("vpdpbusd", sum, a, b)
#define ADD_DOT_INT16(sum, a, b) VNNI("vpdpwssd", sum, a, b)

#else

INLINE Shorts512 dot_int8_pairs(uint16 a, int16 b) {
    return AS(Shorts512, INSTRUCTION(pmaddubsw, Bytes, a, b));
}
INLINE int16 dot_int16_pairs(uint16 a, int16 b) { return INSTRUCTION(pmaddwd, Shorts, a, b); }

#define SUMS_IN_INT16 1
typedef Shorts512 Int8Sum;
INLINE int16 widen_sum(Int8Sum sum) { return dot_int16_pairs(AS(uint16, sum), 0x00010001); }

#define ADD_IN_ORDER(sum, partial_dots) do { sum += partial_dots; KEEP_ORDER(sum); } while (0)
#define ADD_DOT_INT8(sum, a, b) ADD_IN_ORDER(sum, dot_int8_pairs(a, b))
#define ADD_DOT_INT16(sum, a, b) ADD_IN_ORDER(sum, dot_int16_pairs(a, b))

#endif
