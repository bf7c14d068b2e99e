// VNNI's dot products on 64 bytes: Zen 4 and later, and Xeons since Cascade Lake. They are in
// assembly, as the arguments of Clang's built-in functions vary with its version.

#define PREFETCH_REPEATS 4  // on a Zen 5, this reads K-quants a tenth faster than once

INLINE int16 add_dot(int16 sum, uint16 codes, int inputs, int max_code) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"((int16)inputs));
    return sum;
}

INLINE int16 add_short_dot(int16 sum, int16 pairs, int inputs) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(pairs), "v"((int16)inputs));
    return sum;
}
