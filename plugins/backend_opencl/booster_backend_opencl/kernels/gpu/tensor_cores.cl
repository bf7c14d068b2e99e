// The instructions of NVIDIA's tensor cores, from compute capability 8.0 on.
//
// A warp multiplies a 16 x 16 matrix A by a 16 x 8 matrix B, and adds the product to C. Its lanes
// form eight quads. The lane at `place` of quad `q` holds:
//   of A, four columns of the rows q and q + 8, as the pairs (first two of q, first two of q + 8,
//   last two of q, last two of q + 8);
//   of B, the same four rows of column q;
//   of C, the columns 2 * place and the next, of row q and then of row q + 8.
// The order of a dot product's terms is free, so "four columns" may be any that A and B agree on.

#define QUAD (LOCAL_ID % 32 / 4)
#define PLACE (LOCAL_ID % 4)

#define MMA(type, sums, a, b)                                                     \
    __asm__("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "        \
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
            : "+f"(sums.s0), "+f"(sums.s1), "+f"(sums.s2), "+f"(sums.s3)          \
            : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1))

INLINE float4 mma_bf16(uint4 a, uint2 b, float4 sums) {
    MMA("bf16", sums, a, b);
    return sums;
}

INLINE float4 mma_fp16(uint4 a, uint2 b, float4 sums) {
    MMA("f16", sums, a, b);
    return sums;
}

// The value of the lane whose number differs from this one's in the given bit.
INLINE float from_neighbour(float value, int bit) {
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(bit));
    return value;
}

INLINE uint bf16_pair(float first, float second) {
    uint pair;
    __asm__("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

INLINE uint fp16_pair(float first, float second) {
    uint pair;
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

// 32768 plus byte `i` of a word. Placing the byte in a float's mantissa is quicker than converting.
INLINE float biased_byte(uint word, int i) {
    uint bits;
    __asm__("prmt.b32 %0, %1, 0x47000000, %2;" : "=r"(bits) : "r"(word), "r"(0x7404 | i << 4));
    return as_float(bits);
}

// Starts an asynchronous copy to local memory. `end_copies` closes a batch of such copies.
INLINE void start_copy(local uint4 *to, global const uint4 *from) {
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     :
                     : "r"((uint)(size_t)to), "l"(from)
                     : "memory");
}

INLINE void end_copies(void) { __asm__ volatile("cp.async.commit_group;" : : : "memory"); }

// Waits until at most so many of this work-item's batches are unfinished.
#define WAIT_FOR_COPIES(batches) \
    __asm__ volatile("cp.async.wait_group %0;" : : "n"(batches) : "memory")
