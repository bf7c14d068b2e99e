// Loads and stores fp16 numbers, for the operations that a GPU shares with the CPU.

#define LOAD_FP16(from) vload_half16(0, from)

INLINE void store_fp16(float16 values, global half *to, int stride) {
    float each[16];
    vstore16(values, 0, each);
    for (int i = 0; i < 16; i++) vstore_half_rte(each[i], i * stride, to);
}
