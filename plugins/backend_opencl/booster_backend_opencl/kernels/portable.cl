// What `cpu/x86.cl` does with a processor's own instructions, in plain OpenCL C 1.2.

#define LOAD_HALVES(from) vload_half16(0, from)
#define PREFETCH(address)

INLINE void store_halves(float16 values, global half *to, int stride) {
    float each[16];
    vstore16(values, 0, each);
    for (int i = 0; i < 16; i++) vstore_half_rte(each[i], i * stride, to);
}
