// VNNI's dot products on 32 bytes, as Intel's CPUs for laptops and desktops have since Alder Lake.
// They are in assembly, as the arguments of Clang's built-in functions vary with its version.

#define VNNI(name, sum, a, b)                                                    \
    int8 lo = sum.lo, hi = sum.hi, repeated = b;                                 \
    __asm__("%{vex%} " name " %2, %1, %0" : "+x"(lo) : "x"(a.lo), "x"(repeated)); \
    __asm__("%{vex%} " name " %2, %1, %0" : "+x"(hi) : "x"(a.hi), "x"(repeated)); \
    return (int16)(lo, hi)

INLINE int16 add_dot(int16 sum, uint16 codes, int inputs, int max_code) {
    VNNI("vpdpbusd", sum, codes, inputs);
}

INLINE int16 add_short_dot(int16 sum, int16 pairs, int inputs) {
    VNNI("vpdpwssd", sum, pairs, inputs);
}
