// What the GPU's attention kernels share. They take queries, keys and values as the matmul left
// them, and apply each head's RMSNorm and RoPE themselves. They are compiled for one HEAD_SIZE.

#define HALF_HEAD (HEAD_SIZE / 2)
#define HEAD_TILES (HEAD_SIZE / 32)
#define ATTENTION_PARAMS BUFFERS, const FusedAttention op

// One head of one row, ready for `head_pair`.
typedef struct {
    global const float *x, *weight, *angles;  // the last two are 0 if there is no norm or no RoPE
    float factor;
} Head;

INLINE Head find_head(const Context *c, HeadInput input, int row, int head, float scale) {
    Head h = {floats_of(c, input.source, row) + head * HEAD_SIZE, 0, 0, scale};
    if (input.angles.offset) h.angles = floats_of(c, input.angles, row);
    if (input.norm_weight) {
        float4 squares = 0.0f;
        _Pragma("unroll 16") for (int i = 0; i < HEAD_SIZE / 4; i++) {
            float4 four = ((global const float4 *)h.x)[i];
            squares += four * four;
        }
        h.weight = c->vectors + input.norm_weight;
        h.factor *= rsqrt(dot(squares, 1.0f) / input.unpadded_size + input.epsilon);
    }
    return h;
}

// The dimensions i and i + HALF_HEAD, which RoPE rotates together.
INLINE float2 head_pair(Head h, int i) {
    float2 y = (float2)(h.x[i], h.x[i + HALF_HEAD]) * h.factor;
    if (h.weight) y *= (float2)(h.weight[i], h.weight[i + HALF_HEAD]);
    if (!h.angles) return y;
    float cosine = h.angles[i], sine = h.angles[i + HALF_HEAD];
    return (float2)(y.x * cosine - y.y * sine, y.x * sine + y.y * cosine);
}

INLINE float scale_at(const FusedAttention *op, int position) {
    return score_scale(op->scale, op->temperature_scale, op->temperature_period, position);
}

INLINE float cap_score(const FusedAttention *op, float score) {
    return op->softcap > 0 ? op->softcap * tanh(score / op->softcap) : score;
}

// Ends the softmax: what a query's weighted sum of values is to be multiplied by.
INLINE float final_factor(const Context *c, const FusedAttention *op, int head, float max_score,
                          float exp_sum) {
    if (!op->sinks) return 1.0f / exp_sum;
    float sink = c->vectors[op->sinks + head], higher = fmax(max_score, sink);
    float rescale = exp(max_score - higher);
    return rescale / (exp_sum * rescale + exp(sink - higher));
}

INLINE global KvTile *page_tiles(const Context *c, const FusedAttention *op, int head,
                                 global const Row *row, int page) {
    return kv_tiles_of(c, op->cache, HEAD_SIZE, head, row, page * PAGE_TOKENS);
}

// Elements 2 * pair and the next, in one row of a tile. With q8_0 they still lack their scale.
INLINE float2 tile_pair(global const KvTile *tile, int row, int pair) {
#if KV_CACHE_Q8
    return convert_float2(((global const char2 *)tile->elements[row])[pair]);
#else
    return unpack_fp16_pair(((global const uint *)tile->elements[row])[pair]);
#endif
}

INLINE float token_scale(global const KvTile *tile, int token) {
#if KV_CACHE_Q8
    return vload_half(token, (global const half *)tile->scales);
#else
    return 1.0f;
#endif
}

// Storing a token takes two calls with a barrier between. This one writes its key and then its
// value for one head to `staged`.
INLINE void stage_token(const Context *c, const FusedAttention *op, int row, int head,
                        local float *staged) {
    PARALLEL_FOR(i, HEAD_SIZE) {
        bool is_value = i >= HALF_HEAD;
        HeadInput input = op->keys;
        if (is_value) input = op->values;
        float2 y = head_pair(find_head(c, input, row, head, 1.0f), i % HALF_HEAD);
        // Clamp to the range of fp16: an infinity would turn even a weight of 0 into NaN.
        y = y > 65504.0f ? (float2)65504.0f : y < -65504.0f ? (float2)-65504.0f : y;
        local float *to = staged + is_value * HEAD_SIZE + i % HALF_HEAD;
        to[0] = y.x, to[HALF_HEAD] = y.y;
    }
}

INLINE void store_staged(global KvTile *tiles, int token, local const float *staged) {
    PARALLEL_FOR(i, 2 * HEAD_SIZE) {
        global KvTile *tile = tiles + i / 32;
        int at = i < HEAD_SIZE ? i % 32 * PAGE_TOKENS + token : token * 32 + i % 32;
#if KV_CACHE_Q8
        local const float *group = staged + i / 32 * 32;
        float scale = max_abs(local16(group), local16(group + 16)) / 127;
        ((global char *)tile->elements)[at] = scale > 0.0f ? rint(staged[i] / scale) : 0.0f;
        if (i % 32 == 0) vstore_half_rte(scale, token, (global half *)tile->scales);
#else
        vstore_half_rte(staged[i], at, (global half *)tile->elements);
#endif
    }
}
