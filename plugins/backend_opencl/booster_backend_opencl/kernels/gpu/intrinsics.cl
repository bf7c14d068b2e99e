// All that the GPU kernels ask of a maker's own instructions, each with a form in plain OpenCL C.
// The host sets USE_INTRINSICS to 0 if a driver fails with them, which leaves only NVIDIA's fence.
// NVIDIA_SM is such a GPU's compute capability, as in 86.

#define HAS_PTX (USE_INTRINSICS && NVIDIA_SM >= 61)
#if USE_INTRINSICS && defined(__AMDGCN__) && defined(__has_builtin)
#define HAS_AMD(builtin) __has_builtin(builtin)
#else
#define HAS_AMD(builtin) 0
#endif

// Adds the dot product of four signed bytes with four others to `sum`.
INLINE int dot4(uint a, uint b, int sum) {
#if HAS_PTX
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#elif HAS_AMD(__builtin_amdgcn_sudot4)
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif HAS_AMD(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#elif HAS_KHR_DOT
    return sum + dot_4x8packed_ss_int(a, b);  // Intel's GPUs, among others
#else
    char4 x = as_char4(a), y = as_char4(b);
    return sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;
#endif
}

// Each byte of `indexes` is below 8, and selects one of the eight bytes of `low` and `high`.
INLINE uint pick_bytes(uint low, uint high, uint indexes) {
#if HAS_PTX
    uint picked;  // the instruction takes its indexes as nibbles
    __asm__("prmt.b32 %0, %1, 0, 0x4420;" : "=r"(picked) : "r"(indexes | indexes >> 4));
    __asm__("prmt.b32 %0, %1, %2, %0;" : "+r"(picked) : "r"(low), "r"(high));
    return picked;
#elif HAS_AMD(__builtin_amdgcn_perm)
    return __builtin_amdgcn_perm(high, low, indexes);
#else
    uint picked = 0;
    UNROLLED_FOR (int shift = 0; shift < 32; shift += 8) {
        uint index = indexes >> shift;
        picked |= ((index & 4 ? high : low) >> (index & 3) * 8 & 255) << shift;
    }
    return picked;
#endif
}

// Two fp16 numbers, the first in the low bits.
INLINE float2 unpack_fp16_pair(uint bits) {
#if HAS_PTX
    float first, second;
    __asm__("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
            : "=f"(first), "=f"(second)
            : "r"(bits));
    return (float2)(first, second);
#else
    return vload_half2(0, (const half *)&bits);
#endif
}

// exp(x), with the hardware's own precision.
INLINE float fast_exp(float x) {
#if HAS_PTX
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * M_LOG2E_F));
    return x;
#else
    return native_exp(x);
#endif
}

INLINE float4 fast_exp4(float4 x) {
    return (float4)(fast_exp(x.s0), fast_exp(x.s1), fast_exp(x.s2), fast_exp(x.s3));
}

// Starts to bring the 128 bytes around an address into the L2 cache.
INLINE void prefetch_line(global const void *address) {
#if HAS_PTX
    __asm__ volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// These three pass numbers between the work-groups of one launch. The writer calls `publish` and
// then `fence_device`, and counts itself as done with an atomic. A reader that has seen that count
// calls `fence_device` and then `read_published`. OpenCL 1.2 keeps only atomics coherent between
// work-groups, so the plain forms are atomics.
INLINE void publish(global float *address, float value) {
#if HAS_PTX
    *address = value;
#else
    atomic_xchg((volatile global int *)address, as_int(value));
#endif
}

INLINE float read_published(global float *address) {
#if HAS_PTX
    float value;
    __asm__ volatile("ld.global.cg.f32 %0, [%1];" : "=f"(value) : "l"(address));
    return value;
#else
    return as_float(atomic_or((volatile global int *)address, 0));
#endif
}

INLINE void fence_device(void) {
#if NVIDIA_SM >= 70  // NVIDIA's `mem_fence` orders memory only within a work-group
    __asm__ volatile("fence.acq_rel.gpu;" : : : "memory");
#elif NVIDIA_SM
    __asm__ volatile("membar.gl;" : : : "memory");
#elif HAS_AMD(__builtin_amdgcn_fence)
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}
