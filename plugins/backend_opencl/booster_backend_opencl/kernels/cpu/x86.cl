// AVX2 and AVX-512 instructions, for drivers whose compiler is Clang with the host as its target.

#if !defined(__AVX2__) || !defined(__F16C__)
#error "the driver does not compile for AVX2"
#endif

typedef char Bytes256 __attribute__((vector_size(32)));
typedef short Shorts256 __attribute__((vector_size(32)));
typedef short Shorts512 __attribute__((vector_size(64)));
typedef ushort UShorts512 __attribute__((vector_size(64)));
typedef __fp16 Halves __attribute__((ext_vector_type(16), aligned(2)));

#ifdef __AVX512BW__
#define LOCALITY 3  // into L1, which is quicker on Zen 5
#else
#define LOCALITY 2  // into L2
#endif
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, LOCALITY)
#define LOAD_HALVES(from) __builtin_convertvector(*(global const Halves *)(from), float16)

INLINE void store_halves(float16 values, global half *to, const int stride) {
    short16 bits = (short16)(__builtin_ia32_vcvtps2ph256(values.lo, 0),
                             __builtin_ia32_vcvtps2ph256(values.hi, 0));
    UNROLLED (int i = 0; i < 16; i++) ((global short *)to)[i * stride] = bits[i];
}

// PoCL calls its built-in functions and does not inline them, and a call spills every register.
#undef min
#undef max
#undef vload16
#undef convert_float16
#undef convert_uint16
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) LARGER(a, b)
#define vload16(i, from) load16((from) + 16 * (i))
#define convert_float16(v) __builtin_convertvector(v, float16)
#define convert_uint16(v) __builtin_convertvector(v, uint16)

typedef uint16 LooseUints __attribute__((aligned(4)));
typedef ushort16 LooseUshorts __attribute__((aligned(2)));
#define OVERLOADED INLINE __attribute__((overloadable))
OVERLOADED uint16 load16(global const uint *from) { return *(global const LooseUints *)from; }
OVERLOADED ushort16 load16(global const ushort *from) { return *(global const LooseUshorts *)from; }

#define AS(type, value) __builtin_astype(value, type)

// An instruction on 64 bytes, which AVX2 does in two halves.
#ifdef __AVX512BW__
typedef char Bytes512 __attribute__((vector_size(64)));
#define INSTRUCTION(name, Type, a, b) \
    AS(int16, __builtin_ia32_##name##512(AS(Type##512, a), AS(Type##512, b)))
#else
#define INSTRUCTION(name, Type, a, b)                                                       \
    (int16)(AS(int8, __builtin_ia32_##name##256(AS(Type##256, a.lo), AS(Type##256, b.lo))), \
            AS(int8, __builtin_ia32_##name##256(AS(Type##256, a.hi), AS(Type##256, b.hi))))
#endif

// Each byte of `indexes` chooses one of the table's 16.
INLINE uint16 look_up_bytes(constant uint *table, uint16 indexes) {
    uint4 four = (uint4)(table[0], table[1], table[2], table[3]);
    uint16 repeated = (uint16)(four, four, four, four);
    return AS(uint16, INSTRUCTION(pshufb, Bytes, repeated, indexes));
}

// Makes the compiler load a word again when it is next needed, and not keep a copy on the stack.
#define READ_AGAIN() __asm__ volatile("" ::: "memory")

// Stops the compiler from regrouping a chain of additions, which makes it run out of registers.
#ifdef __AVX512BW__
#define IN_ORDER(sum) __asm__("" : "+v"(sum))
#else
#define IN_ORDER(sum)                                          \
    do {                                                       \
        int8 lo = AS(int16, sum).lo, hi = AS(int16, sum).hi;   \
        __asm__("" : "+x"(lo), "+x"(hi));                      \
        sum = AS(__typeof__(sum), (int16)(lo, hi));            \
    } while (0)
#endif

// ADD_BYTE_PRODUCTS and ADD_SHORT_PRODUCTS multiply each lane of `a` by the word `b`, element by
// element, and add the products to that lane's sum. The bytes of `a` are unsigned, and those of `b`
// are signed. The results are the same with and without VNNI.
#if HAS_VNNI && defined(__AVX512BW__)

#define SUMS_BYTES_IN_SHORTS 0
typedef int16 ByteSum;
INLINE int16 total_of(ByteSum sum) { return sum; }

// PoCL does not tell its compiler that the CPU has VNNI, so the instructions are in assembly.
#define VNNI(name, sum, a, b) __asm__(name " %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(b))
#define ADD_BYTE_PRODUCTS(sum, a, b) VNNI("vpdpbusd", sum, a, b)
#define ADD_SHORT_PRODUCTS(sum, a, b) VNNI("vpdpwssd", sum, a, b)

#else

INLINE Shorts512 multiply_bytes(uint16 a, int16 b) {
    return AS(Shorts512, INSTRUCTION(pmaddubsw, Bytes, a, b));
}
INLINE int16 multiply_shorts(uint16 a, int16 b) { return INSTRUCTION(pmaddwd, Shorts, a, b); }

#define SUMS_BYTES_IN_SHORTS 1
typedef Shorts512 ByteSum;
INLINE int16 total_of(ByteSum sum) { return multiply_shorts(AS(uint16, sum), 0x00010001); }

#define ADD_IN_ORDER(sum, products) do { sum += products; IN_ORDER(sum); } while (0)
#define ADD_BYTE_PRODUCTS(sum, a, b) ADD_IN_ORDER(sum, multiply_bytes(a, b))
#define ADD_SHORT_PRODUCTS(sum, a, b) ADD_IN_ORDER(sum, multiply_shorts(a, b))

#endif
