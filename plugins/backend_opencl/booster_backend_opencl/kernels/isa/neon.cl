// Arm's NEON with `sdot`: Apple Silicon, Graviton 2, Snapdragon X, Raspberry Pi 5 and later CPUs. A
// vector takes four registers. `isa/portable.cl` describes the primitives.

#define REGISTER_TILES 1
#define REGISTER_ROWS 3
#define REGISTER_QUERIES 6
#define REGISTER_SIDES 1
#define NEEDS_SIGNED_CODES(max_code) ((max_code) > 127)

typedef __fp16 Fp16x16 __attribute__((ext_vector_type(16)));

#define EACH_REGISTER(function, a, b, c)                                           \
    (int16)(function(a.s0123, as_int16(b).s0123, c), function(a.s4567, as_int16(b).s4567, c), \
            function(a.s89ab, as_int16(b).s89ab, c), function(a.scdef, as_int16(b).scdef, c))

INLINE float16 from_fp16(ushort16 halves) { return convert_float16(AS(Fp16x16, halves)); }

INLINE ushort16 to_fp16(float16 x) { return AS(ushort16, __builtin_convertvector(x, Fp16x16)); }

INLINE int4 tbl(int4 table, int4 indexes, int unused) {
    int4 found;
    __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(found) : "w"(table), "w"(indexes));
    return found;
}

INLINE uint16 look_up_bytes(constant uint *table, uint16 indexes) {
    int4 four = (int4)(table[0], table[1], table[2], table[3]);
    int16 repeated = (int16)(four, four, four, four);
    return as_uint16(EACH_REGISTER(tbl, repeated, indexes, 0));
}

INLINE int4 sdot(int4 sum, int4 codes, int4 inputs) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(codes), "w"(inputs));
    return sum;
}

INLINE int16 add_dot(int16 sum, uint16 codes, int inputs, int max_code) {
    return EACH_REGISTER(sdot, sum, codes, (int4)inputs);
}

INLINE int16 add_short_dot(int16 sum, int16 pairs, int inputs) {
    short16 first = __builtin_convertvector(pairs, short16);
    short16 second = __builtin_convertvector(pairs >> 16, short16);
    return sum + __builtin_convertvector(first, int16) * (short)inputs +
           __builtin_convertvector(second, int16) * (inputs >> 16);
}
