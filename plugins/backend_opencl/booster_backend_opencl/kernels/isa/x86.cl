// What the x86 instruction sets have in common. `isa/portable.cl` describes the primitives.

typedef char Bytes256 __attribute__((vector_size(32)));
typedef char Bytes512 __attribute__((vector_size(64)));
typedef short Shorts256 __attribute__((vector_size(32)));
typedef short Shorts512 __attribute__((vector_size(64)));
typedef __fp16 Fp16x16 __attribute__((ext_vector_type(16)));

// Two macros, which AVX2 applies to each half of a vector. INSTRUCTION runs an instruction on 64
// bytes. KEEP_ORDER stops the compiler from regrouping a chain of additions, which makes it run out
// of registers.
#ifdef __AVX512BW__

#define REGISTER_TILES 2
#define REGISTER_ROWS 4
#define REGISTER_QUERIES 12
#define REGISTER_SIDES 2
#define INSTRUCTION(name, Type, a, b) \
    AS(int16, __builtin_ia32_##name##512(AS(Type##512, a), AS(Type##512, b)))
#define KEEP_ORDER(sum) __asm__("" : "+v"(sum))

#else

#define REGISTER_TILES 1
#define REGISTER_ROWS 3
#define REGISTER_QUERIES 6
#define REGISTER_SIDES 1
#define INSTRUCTION(name, Type, a, b)                                                       \
    (int16)(AS(int8, __builtin_ia32_##name##256(AS(Type##256, a.lo), AS(Type##256, b.lo))), \
            AS(int8, __builtin_ia32_##name##256(AS(Type##256, a.hi), AS(Type##256, b.hi))))
#define KEEP_ORDER(sum)                    \
    do {                                   \
        int8 lo = (sum).lo, hi = (sum).hi; \
        __asm__("" : "+x"(lo), "+x"(hi));  \
        sum = (int16)(lo, hi);             \
    } while (0)
#undef PREFETCH  // on Zen 3, prefetching into L2 is quicker than into L1
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)

#endif

INLINE float16 from_fp16(ushort16 halves) { return convert_float16(AS(Fp16x16, halves)); }

INLINE ushort16 to_fp16(float16 x) {
    return (ushort16)(AS(ushort8, __builtin_ia32_vcvtps2ph256(x.lo, 0)),
                      AS(ushort8, __builtin_ia32_vcvtps2ph256(x.hi, 0)));
}

INLINE uint16 look_up_bytes(constant uint *table, uint16 indexes) {
    uint4 four = (uint4)(table[0], table[1], table[2], table[3]);
    uint16 repeated = (uint16)(four, four, four, four);
    return as_uint16(INSTRUCTION(pshufb, Bytes, repeated, indexes));
}
