// Plain OpenCL C 1.2 versions of the helpers that `cpu/x86.cl` writes with x86 instructions.

#define LOAD_FP16(from) vload_half16(0, from)
#define PREFETCH(address)

INLINE void store_fp16(float16 values, global half *to, int stride) {
    float each[16];
    vstore16(values, 0, each);
    for (int i = 0; i < 16; i++) vstore_half_rte(each[i], i * stride, to);
}
