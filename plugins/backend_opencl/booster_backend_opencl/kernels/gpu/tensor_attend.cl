// Flash attention for prompts on tensor cores, for an fp16 cache. A warp takes 16 queries, and
// goes through the pages. It needs no local memory: a lane reads 4 x 4 elements of a tile, and
// transposes them into its parts of four matrices B.
//
// The tile's columns are dealt out to the four matrices so that a lane gets eight adjacent columns
// of the result, from 8 * PLACE on, for its two queries. So a lane computes the scores of the very
// tokens whose values it reads next.

#define A_FRAGMENTS (HEAD_SIZE / 16)  // a matrix A is 16 dimensions of 16 queries
#define EACH_COLUMN UNROLLED_FOR (int j = 0; j < 4; j++)

INLINE uint2 own_columns(global const KvTile *tile, int row) {
    return ((global const uint2 *)tile->elements[row])[QUAD];
}

INLINE uint2 column_of(const uint2 rows[4], int j) {
#define WORD(i) (j < 2 ? rows[i].x : rows[i].y)
#define PAIR(a, b) (j % 2 ? a >> 16 | (b & 0xFFFF0000u) : (a & 0xFFFFu) | b << 16)
    return (uint2)(PAIR(WORD(0), WORD(1)), PAIR(WORD(2), WORD(3)));
}

INLINE float2 from_neighbours(float2 pair, int bit) {
    return (float2)(from_neighbour(pair.x, bit), from_neighbour(pair.y, bit));
}

GPU_KERNEL tensor_attend(ATTENTION_PARAMS, int takes_others, int takes_outputs) {
    KERNEL_PROLOGUE(4);
    const QueryTile tile = find_query_tile(c, &op, takes_others, takes_outputs);
    if (tile.first >= tile.end) return;
    const int own = LOCAL_ID / 32 * 16 + QUAD;
    const Query upper = find_query(c, &op, tile, own), lower = find_query(c, &op, tile, own + 8);
    const int2 range = tile_range(c, &op, tile);
    global const Row *row = batch_row(c, upper.row);

    // Of each 16 dimensions, a lane has every fourth.
    uint4 queries[A_FRAGMENTS];
    const Head upper_head = query_head(c, &op, upper), lower_head = query_head(c, &op, lower);
    UNROLLED_FOR (int s = 0; s < A_FRAGMENTS / 2; s++) {
        float2 u[4], l[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            u[i] = head_pair(upper_head, 16 * s + 4 * i + PLACE);
            l[i] = head_pair(lower_head, 16 * s + 4 * i + PLACE);
        }
#define FRAGMENT(x)                                                  \
    (uint4)(fp16_pair(u[0].x, u[1].x), fp16_pair(l[0].x, l[1].x), \
            fp16_pair(u[2].x, u[3].x), fp16_pair(l[2].x, l[3].x))
        queries[s] = FRAGMENT(s0), queries[s + A_FRAGMENTS / 2] = FRAGMENT(s1);
    }

    // Like a part of C, these have two numbers for the upper query and then two for the lower.
    const int4 firsts = (int4)(upper.visible.xx, lower.visible.xx);
    const int4 ends = (int4)(upper.visible.yy, lower.visible.yy);
    float4 exp_sums = 0.0f, sums[HEAD_TILES][4];
    float2 max_scores = NEG_INF;
    UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) EACH_COLUMN sums[n][j] = 0.0f;

    const int last_page = (range.y - 1) / PAGE_TOKENS;
    global const KvTile *next = page_tiles(c, &op, tile.head, row, range.x / PAGE_TOKENS);
    _Pragma("unroll 1") for (int page = range.x / PAGE_TOKENS; page <= last_page; page++) {
        global const KvTile *tiles = next;
        next = page_tiles(c, &op, tile.head, row, min(page + 1, last_page));
        const int first_token = page * PAGE_TOKENS + 8 * PLACE;
        float4 scores[4];
        EACH_COLUMN scores[j] = 0.0f;
        UNROLLED_FOR (int s = 0; s < A_FRAGMENTS; s++) {
            uint2 rows[4];
            UNROLLED_FOR (int i = 0; i < 4; i++)
                rows[i] = own_columns(tiles + s / 2, s % 2 * 16 + 4 * i + PLACE);
            EACH_COLUMN scores[j] = mma_fp16(queries[s], column_of(rows, j), scores[j]);
        }

        if (op.softcap > 0) EACH_COLUMN scores[j] = op.softcap * tanh(scores[j] / op.softcap);
        int4 is_visible[4];
        float4 highest = max_scores.xxyy;
        EACH_COLUMN {
            int4 positions = first_token + j + (int4)(0, 4, 0, 4);
            is_visible[j] = positions >= firsts & positions < ends;
            highest = fmax(highest, is_visible[j] ? scores[j] : (float4)NEG_INF);
        }
        float2 higher = fmax(highest.even, highest.odd);
        UNROLLED_FOR (int bit = 1; bit < 4; bit *= 2)
            higher = fmax(higher, from_neighbours(higher, bit));
        float2 drop = max_scores - higher, rescale = (float2)(fast_exp(drop.x), fast_exp(drop.y));
        max_scores = higher, exp_sums *= rescale.xxyy;
        EACH_COLUMN {
            scores[j] = is_visible[j] ? fast_exp4(scores[j] - higher.xxyy) : (float4)0.0f;
            exp_sums += scores[j];
        }

#define WEIGHTS_OF(x, y)                                                          \
    (uint4)(fp16_pair(scores[0].x, scores[1].x), fp16_pair(scores[0].y, scores[1].y), \
            fp16_pair(scores[2].x, scores[3].x), fp16_pair(scores[2].y, scores[3].y))
        const uint4 weights[2] = {WEIGHTS_OF(s0, s2), WEIGHTS_OF(s1, s3)};
        UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) {
            EACH_COLUMN sums[n][j] *= rescale.xxyy;
            UNROLLED_FOR (int s = 0; s < 2; s++) {
                uint2 rows[4];
                UNROLLED_FOR (int i = 0; i < 4; i++) {
                    // The slots of the page outside the range may hold anything.
                    int position = first_token + 4 * s + i;
                    rows[i] = own_columns(tiles + HEAD_TILES + n, 8 * PLACE + 4 * s + i);
                    if (position < range.x || position >= range.y) rows[i] = 0u;
                }
                EACH_COLUMN sums[n][j] = mma_fp16(weights[s], column_of(rows, j), sums[n][j]);
            }
        }
    }

    float2 totals = exp_sums.even + exp_sums.odd;
    UNROLLED_FOR (int bit = 1; bit < 4; bit *= 2) totals += from_neighbours(totals, bit);
#define STORE(query, own, first, second)                                                       \
    if (query.is_real) {                                                                       \
        float factor = final_factor(c, &op, query.head, max_scores.own, totals.own);           \
        global float *to = floats_of(c, op.result, query.row) + query.head * op.unpadded_size; \
        UNROLLED_FOR (int n = 0; n < HEAD_TILES; n++) {                                        \
            float2 pairs[4] = {(float2)(sums[n][0].first, sums[n][1].first),                   \
                               (float2)(sums[n][2].first, sums[n][3].first),                   \
                               (float2)(sums[n][0].second, sums[n][1].second),                 \
                               (float2)(sums[n][2].second, sums[n][3].second)};                \
            UNROLLED_FOR (int i = 0; i < 4; i++) {                                             \
                int at = 32 * n + 8 * PLACE + 2 * i;                                           \
                if (at < op.unpadded_size) *(global float2 *)(to + at) = pairs[i] * factor;    \
            }                                                                                  \
        }                                                                                      \
    }
    STORE(upper, x, s0, s1) STORE(lower, y, s2, s3)
}
