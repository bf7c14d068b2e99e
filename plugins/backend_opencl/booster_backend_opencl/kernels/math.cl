// Arithmetic on sixteen floats at a time.

#define NEG_INF (-1e30f)  // finite, so that NEG_INF - NEG_INF is not NaN

INLINE float sum16(float16 v) {
    float8 a = v.lo + v.hi;
    float4 b = a.lo + a.hi;
    return (b.x + b.z) + (b.y + b.w);
}

// The built-in `fmax` spends several instructions on NaNs.
#define FAST_MAX(a, b) ((a) > (b) ? (a) : (b))

INLINE float max16(float16 v) {
    float8 a = FAST_MAX(v.lo, v.hi);
    float4 b = FAST_MAX(a.lo, a.hi);
    float2 d = FAST_MAX(b.lo, b.hi);
    return FAST_MAX(d.x, d.y);
}

INLINE float16 abs16(float16 x) { return as_float16(as_int16(x) & INT_MAX); }

// Compares as integers, so that a NaN counts as the largest and reaches the result.
INLINE float max_abs(float16 a, float16 b) {
    int16 m16 = FAST_MAX(as_int16(abs16(a)), as_int16(abs16(b)));
    int8 m8 = FAST_MAX(m16.lo, m16.hi);
    int4 m4 = FAST_MAX(m8.lo, m8.hi);
    int2 m2 = FAST_MAX(m4.lo, m4.hi);
    return as_float(FAST_MAX(m2.x, m2.y));
}

// Rounds numbers below 2^22. Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits.
INLINE int16 round16(float16 x) { return as_int16(x + 12582912.0f) - 0x4B400000; }

// exp(x), with a relative error below 3e-7. The result is exactly 1 at 0, and exactly 0 below -80.
INLINE float16 exp16(float16 x) {
    const float rounder = 12582912.0f;  // 1.5 * 2^23, as in round16
    float16 clamped = x > 80.0f ? (float16)80.0f : x;
    float16 shifted = clamped * M_LOG2E_F + rounder, whole = shifted - rounder;
    float16 r = clamped - whole * 0.693359375f + whole * 2.12194440e-4f;
    float16 series = r * (1.0f / 720) + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r + 1.0f;
    series = series * r + 1.0f;
    return x < -80.0f ? (float16)0.0f : series * as_float16((as_uint16(shifted) + 127u) << 23);
}

// cap * tanh(x / cap)
INLINE float16 soft_cap16(float16 x, float cap) {
    return cap - 2.0f * cap / (exp16(x * (2.0f / cap)) + 1.0f);
}

INLINE float16 sigmoid16(float16 x) { return 1.0f / (1.0f + exp16(-x)); }

// The standard normal CDF, within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
INLINE float16 normal_cdf16(float16 x) {
    float16 t = 1.0f / (1.0f + 0.2316418883f * FAST_MAX(x, -x));
    float16 series = t * 0.5307027145f - 0.7265760135f;
    series = series * t + 0.7107068705f;
    series = series * t - 0.142248368f;
    series = series * t + 0.127414796f;
    float16 tail = series * t * exp16(-0.5f * x * x);
    return x < 0.0f ? tail : 1.0f - tail;
}

INLINE float16 clamp16(float16 x, float limit) {
    return x > limit ? (float16)limit : x < -limit ? (float16)-limit : x;
}
