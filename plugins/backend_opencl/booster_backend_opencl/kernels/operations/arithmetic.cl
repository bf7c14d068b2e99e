// Copies, sums and activation functions.

CPU_NOINLINE void select_row(OP_PARAMS(Select), int row) {
    global const float16 *x = row_of(c, op->source, c->batch->first_logit_row + row);
    PARALLEL_FOR(i, op->target.width / 16) row_of(c, op->target, row)[i] = x[i];
}

INLINE float16 scaled_sum(float16 x, float x_scale, float16 y, float y_scale) {
    return x * x_scale + y * y_scale;
}

CPU_NOINLINE void add(OP_PARAMS(Add), int row) {
    const Add args = *op;  // a copy, or the compiler would reload `op` after each store
    global const float16 *x = row_of(c, args.source, row), *y = row_of(c, args.other, row);
    global float16 *to = row_of(c, args.target, row);
    PARALLEL_FOR(i, args.target.width / 16)
        to[i] = args.other.offset ? scaled_sum(x[i], args.scale, y[i], args.other_scale)
                                  : x[i] * args.scale;
}

INLINE float16 apply(uint function, float16 x, float limit) {
    switch (function) {
    case SILU: return x / (1.0f + exp16(-x));
    case GELU: return x / (1.0f + exp16(-x * (1.5957691216f + 0.0713548163f * x * x)));
    case EXACT_GELU: return x * normal_cdf16(x);
    case SIGMOID: return sigmoid16(x);
    case SOFTPLUS: return x > 20.0f ? x : log1p(exp16(x));
    case EXPONENTIAL: return exp16(x);
    case SOFT_CAP: return soft_cap16(x, limit);
    case CLAMPED_SWIGLU: x = x > limit ? (float16)limit : x; return x * sigmoid16(1.702f * x);
    default: return x;
    }
}

INLINE float16 gated(uint function, float16 x, float16 factor, float limit) {
    if (function == CLAMPED_SWIGLU) factor = clamp16(factor, limit) + 1.0f;
    return apply(function, x, limit) * factor;
}

CPU_NOINLINE void activate(OP_PARAMS(Activate), int row) {
    const Activate args = *op;
    global const float16 *x = row_of(c, args.source, row), *factor = row_of(c, args.factor, row);
    global const float16 *weight = vector_of(c, args.weight);
    global float16 *to = row_of(c, args.target, row);
    PARALLEL_FOR(i, args.target.width / 16) {
        float16 y = gated(args.function, x[args.broadcasts ? 0 : i],
                          args.factor.offset ? factor[i] : (float16)1.0f, args.limit);
        to[i] = args.weight ? y * weight[i] : y;
    }
}
