// Stands in for `kernels/gpu/tensor_cores.cl` on Intel's driver for CPUs, whose sub-groups can have
// 32 lanes like a warp.

#undef GPU_KERNEL
#define GPU_KERNEL                                                     \
    kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1), \
                          intel_reqd_sub_group_size(32))) void

#define QUAD (LOCAL_ID % 32 / 4)
#define PLACE (LOCAL_ID % 4)

float2 from_pair(uint pair, bool is_bf16) {
    return is_bf16 ? as_float2((uint2)(pair << 16, pair & 0xFFFF0000u)) : unpack_fp16_pair(pair);
}

__attribute__((noinline)) float4 mma(uint4 a, uint2 b, float4 sums, bool is_bf16) {
#define FOUR(first, second, lane)                                      \
    (float4)(from_pair(intel_sub_group_shuffle(first, lane), is_bf16), \
             from_pair(intel_sub_group_shuffle(second, lane), is_bf16))
    uint lane = get_sub_group_local_id(), quad = lane / 4, column = lane % 4 * 2;
    for (uint place = 0; place < 4; place++) {
        float4 upper = FOUR(a.s0, a.s2, 4 * quad + place);
        float4 lower = FOUR(a.s1, a.s3, 4 * quad + place);
        float4 left = FOUR(b.x, b.y, 4 * column + place);
        float4 right = FOUR(b.x, b.y, 4 * column + 4 + place);
        sums += (float4)(dot(upper, left), dot(upper, right), dot(lower, left), dot(lower, right));
    }
    return sums;
}

#define mma_bf16(a, b, sums) mma(a, b, sums, true)
#define mma_fp16(a, b, sums) mma(a, b, sums, false)
#define from_neighbour(value, bit) intel_sub_group_shuffle_xor(value, bit)

INLINE uint bf16_pair(float first, float second) {
    uint2 bits = as_uint2((float2)(first, second));
    bits += 0x7FFF + (bits >> 16 & 1);
    return bits.x >> 16 | (bits.y & 0xFFFF0000u);
}

INLINE uint fp16_pair(float first, float second) {
    uint pair;
    vstore_half2_rte((float2)(first, second), 0, (half *)&pair);
    return pair;
}

INLINE float biased_byte(uint word, int i) { return 32768.0f + (word >> 8 * i & 255); }
INLINE void start_copy(local uint4 *to, global const uint4 *from) { *to = *from; }
INLINE void end_copies(void) {}
#define WAIT_FOR_COPIES(batches)
