// Arithmetic on sixteen floats at a time.

#define LOWEST (-1e30f)  // stands for minus infinity, and gives no NaN when taken from itself

INLINE float sum16(float16 v) {
    float8 a = v.lo + v.hi;
    float4 b = a.lo + a.hi;
    return (b.x + b.z) + (b.y + b.w);
}

// The built-in `fmax` spends several instructions on NaNs.
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

INLINE float max16(float16 v) {
    float8 a = LARGER(v.lo, v.hi);
    float4 b = LARGER(a.lo, a.hi);
    float2 d = LARGER(b.lo, b.hi);
    return LARGER(d.x, d.y);
}

// Within 3 parts in ten million. It is exactly 1 at 0, and exactly 0 below -80.
INLINE float16 exp16(float16 x) {
    const float rounder = 12582912.0f;  // adding it leaves a whole number in the lowest bits
    float16 within = x > 80.0f ? (float16)80.0f : x;
    float16 shifted = within * M_LOG2E_F + rounder, whole = shifted - rounder;
    float16 r = within - whole * 0.693359375f + whole * 2.12194440e-4f;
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
