// Copies, sums and activation functions.

APART void select_row(DOING(Select), int row) {
    global const float16 *x = row_of(c, op->source, c->batch->first_logit_row + row);
    SHARE_OUT(i, op->target.width / 16) row_of(c, op->target, row)[i] = x[i];
}

APART void add(DOING(Add), int row) {
    const Add own = *op;  // a copy, as the compiler must fear that each store changes `op`
    global const float16 *x = row_of(c, own.source, row), *y = row_of(c, own.other, row);
    global float16 *to = row_of(c, own.target, row);
    SHARE_OUT(i, own.target.width / 16)
        to[i] = own.other.at ? x[i] * own.scale + y[i] * own.other_scale : x[i] * own.scale;
}

INLINE float16 apply(uint function, float16 x, float limit) {
    switch (function) {
    case SILU: return x / (1.0f + exp16(-x));
    case GELU: return x / (1.0f + exp16(-x * (1.5957691216f + 0.0713548163f * x * x)));
    case EXACT_GELU: return x * cumulative16(x);
    case SIGMOID: return sigmoid16(x);
    case SOFTPLUS: return x > 20.0f ? x : log1p(exp16(x));
    case EXPONENTIAL: return exp16(x);
    case SOFT_CAP: return soft_cap16(x, limit);
    case CLAMPED_SWIGLU: x = x > limit ? (float16)limit : x; return x * sigmoid16(1.702f * x);
    default: return x;
    }
}

APART void activate(DOING(Activate), int row) {
    const Activate own = *op;
    global const float16 *x = row_of(c, own.source, row), *factor = row_of(c, own.factor, row);
    global const float16 *weight = vector_of(c, own.weight);
    global float16 *to = row_of(c, own.target, row);
    SHARE_OUT(i, own.target.width / 16) {
        float16 y = apply(own.function, x[own.broadcasts ? 0 : i], own.limit);
        if (own.function == CLAMPED_SWIGLU) y *= within16(factor[i], own.limit) + 1.0f;
        else if (own.factor.at) y *= factor[i];
        to[i] = own.weight ? y * weight[i] : y;
    }
}
