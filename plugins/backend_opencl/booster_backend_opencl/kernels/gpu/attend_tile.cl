// Flash attention for prompts. A work-group reads each page once for all the queries of its tile.
// A work-item has four queries, and a pair of columns in each tile of the page: two tokens of the
// keys, and two dimensions of the values.

#define QUARTETS (TILE_QUERIES / 4)

typedef struct {
    float4 queries[HEAD_SIZE][QUARTETS];
    float4 weights[PAGE_TOKENS][QUARTETS + 1];  // the padding spreads a column over the banks
    float4 partials[QUARTETS][16];              // each work-item's highest score, or sum of weights
    Query found[TILE_QUERIES];
} Shared;

INLINE float of_query(float4 x, int q) { return q < 2 ? (q ? x.s1 : x.s0) : q == 2 ? x.s2 : x.s3; }

GPU_KERNEL attend_tile(ATTENTION_PARAMS, int takes_others, int takes_outputs) {
    KERNEL_PROLOGUE(sizeof(Shared) / 4);
    local Shared *s = (local Shared *)shared;
    const QueryTile tile = find_query_tile(c, &op, takes_others, takes_outputs);
    if (tile.first >= tile.end) return;
    const int quartet = LOCAL_ID / 16, pair = LOCAL_ID % 16;

    const int own = LOCAL_ID % TILE_QUERIES;
    const Query own_query = find_query(c, &op, tile, own);
    if (LOCAL_ID < TILE_QUERIES) s->found[own] = own_query;
    Head head = query_head(c, &op, own_query);
    for (int i = LOCAL_ID / TILE_QUERIES; i < HALF_HEAD; i += 4) {
        float2 y = head_pair(head, i);
        ((local float *)s->queries[i])[own] = y.x;
        ((local float *)s->queries[i + HALF_HEAD])[own] = y.y;
    }
    const int2 range = tile_range(c, &op, tile);
    global const Row *row = batch_row(c, own_query.row);  // all the span's rows have its pages
    barrier(CLK_LOCAL_MEM_FENCE);

    local const Query *queries = s->found + 4 * quartet;
#define OF_EACH(field) (queries[0].field, queries[1].field, queries[2].field, queries[3].field)
    const int4 firsts = (int4)OF_EACH(visible.x), ends = (int4)OF_EACH(visible.y);
    float4 max_scores = NEG_INF, exp_sums = 0.0f, sums[HEAD_TILES][2];
    UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) sums[n][0] = sums[n][1] = 0.0f;
    int start = range.x / PAGE_TOKENS * PAGE_TOKENS;
    do {
        global const KvTile *tiles = page_tiles(c, &op, tile.head, row, start / PAGE_TOKENS);
        float4 scores[2] = {(float4)0.0f, (float4)0.0f};
        _Pragma("unroll 1") for (int n = 0; n < HEAD_TILES; n++) {
            float4 dots[2] = {(float4)0.0f, (float4)0.0f};
            _Pragma("unroll 8") for (int i = 0; i < 32; i++) {
                float2 two = tile_pair(tiles + n, i, pair);
                float4 four = s->queries[n * 32 + i][quartet];
                dots[0] += four * two.x, dots[1] += four * two.y;
            }
            UNROLLED_FOR (int k = 0; k < 2; k++)
                scores[k] += dots[k] * token_scale(tiles + n, 2 * pair + k);
        }
        int4 is_visible[2];
        UNROLLED_FOR (int k = 0; k < 2; k++) {
            int position = start + 2 * pair + k;
            if (op.softcap > 0) scores[k] = op.softcap * tanh(scores[k] / op.softcap);
            is_visible[k] = position >= firsts & position < ends;
            scores[k] = is_visible[k] ? scores[k] : (float4)NEG_INF;
        }
        s->partials[quartet][pair] = fmax(scores[0], scores[1]);
        barrier(CLK_LOCAL_MEM_FENCE);

        float4 highest = max_scores;
        UNROLLED_FOR (int i = 0; i < 16; i++) highest = fmax(highest, s->partials[quartet][i]);
        float4 rescale = fast_exp4(max_scores - highest);
        max_scores = highest, exp_sums *= rescale;
        UNROLLED_FOR (int k = 0; k < 2; k++) {
            float4 weights = is_visible[k] ? fast_exp4(scores[k] - highest) : (float4)0.0f;
            s->weights[2 * pair + k][quartet] = weights, exp_sums += weights;
        }
        UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) sums[n][0] *= rescale, sums[n][1] *= rescale;
        barrier(CLK_LOCAL_MEM_FENCE);

        // The slots of the page outside the range may hold anything.
        int end = min(range.y - start, PAGE_TOKENS);
        _Pragma("unroll 1") for (int token = max(range.x - start, 0); token < end; token++) {
            float4 weights = s->weights[token][quartet];
            UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) {
                global const KvTile *values = tiles + HEAD_TILES + n;
                float2 two = tile_pair(values, token, pair) * token_scale(values, token);
                sums[n][0] += weights * two.x, sums[n][1] += weights * two.y;
            }
        }
        start += PAGE_TOKENS;
    } while (start < range.y);

    s->partials[quartet][pair] = exp_sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    exp_sums = 0.0f;
    UNROLLED_FOR (int i = 0; i < 16; i++) exp_sums += s->partials[quartet][i];
    UNROLLED_FOR (int q = 0; q < 4; q++) {
        Query query = queries[q];
        if (!query.is_real) continue;
        int head = query.head;
        float factor = final_factor(c, &op, head, of_query(max_scores, q), of_query(exp_sums, q));
        global float *to = floats_of(c, op.result, query.row) + head * op.unpadded_size;
        UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) {
            float2 two = (float2)(of_query(sums[n][0], q), of_query(sums[n][1], q));
            int at = n * 32 + 2 * pair;
            if (at < op.unpadded_size) *(global float2 *)(to + at) = two * factor;
        }
    }
}
