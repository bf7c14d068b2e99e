// The CPU's matmul in integers: tiles of quantized weights times a panel of rows that
// `cpu/quantize.cl` has quantized. Compiled once for each type.

#define INPUT_GROUP(r) ((global const Input *)x[r])[group]

#if SIGNED_CODES

#define Input Int16Group

// A group's weights, ready to be multiplied: the signed bytes times 256, as pairs of int16.
typedef struct {
    uint16 codes[16];
    float16 scale;
} T(Unpacked);

INLINE void T(unpack)(Block b, int group, T(Unpacked) *unpacked) {
    Group g;
    T(decode)(b, group, &g);
    UNROLLED_FOR (int i = 0; i < 8; i++) {
        unpacked->codes[2 * i] = AS(uint16, AS(UShorts512, g.codes[i]) << 8);
        unpacked->codes[2 * i + 1] = g.codes[i] & 0xFF00FF00u;
    }
    unpacked->scale = g.scales[0].scale;
}

INLINE void T(add_group)(const T(Unpacked) *g, global const float *const *x, uint group,
                         float16 *sums, const int rows) {
    int16 dots[4] = {0, 0, 0, 0};
    UNROLLED_FOR (int i = 0; i < 16; i++) {
        UNROLL_TO(r, rows, 4) ADD_DOT_INT16(dots[r], g->codes[i], INPUT_GROUP(r).codes[i]);
    }
    UNROLL_TO(r, rows, 4) sums[r] += convert_float16(dots[r]) * (g->scale * INPUT_GROUP(r).scale);
}

INLINE void T(add_group_to_row)(Block b, int group, const uint16 *points, global const Input *x,
                                float16 *sum) {
    T(Unpacked) g;
    global const float *row = (global const float *)x;
    T(unpack)(b, group, &g);
    T(add_group)(&g, &row, 0, sum, 1);
}

#else

#define Input Int8Group
// How many words of codes an Int8Sum can take without overflow, given this type's InputQuant.
#if SUMS_IN_INT16
#define WORDS_PER_SUM (MAX_CODE > 63 ? 2 : MAX_CODE > 15 || SCALES == 2 ? 4 : 8)
#else
#define WORDS_PER_SUM (8 / SCALES)
#endif

typedef Group T(Unpacked);

INLINE void T(unpack)(Block b, int group, Group *g) { T(decode)(b, group, g); }

INLINE void T(add_scaled)(int16 dot, Scale scale, global const Input *x, int part, float16 *sum) {
    *sum += convert_float16(dot) * (scale.scale * x->scale);
    *sum -= scale.offset * (SCALES == 1 ? x->sum : x->part_sums[part]);
}

INLINE void T(add_group)(const Group *g, global const float *const *x, uint group, float16 *sums,
                         const int rows) {
    UNROLLED_FOR (int part = 0; part < SCALES; part++) {
        int16 dots[4] = {0, 0, 0, 0};
        UNROLLED_FOR (int first = 0; first < 8 / SCALES; first += WORDS_PER_SUM) {
            Int8Sum partial_dots[4] = {};
            UNROLLED_FOR (int n = 0; n < WORDS_PER_SUM; n++) {
                int i = 4 * part + first + n;
                UNROLL_TO(r, rows, 4)
                    ADD_DOT_INT8(partial_dots[r], g->codes[i], INPUT_GROUP(r).codes[i]);
            }
            UNROLL_TO(r, rows, 4) {
                dots[r] += widen_sum(partial_dots[r]);
                KEEP_ORDER(dots[r]);
            }
        }
        UNROLL_TO(r, rows, 4)
            T(add_scaled)(dots[r], g->scales[part], &INPUT_GROUP(r), part, sums + r);
    }
}

// The same sums for a single row, as in decode. The codes are multiplied as they are unpacked, so
// they stay in registers.
INLINE void T(add_group_to_row)(Block b, int group, const uint16 *points, global const Input *x,
                                float16 *sum) {
    UNROLLED_FOR (int part = 0; part < SCALES; part++) {
        int16 dot = 0;
        UNROLLED_FOR (int first = 0; first < 8 / SCALES; first += WORDS_PER_SUM) {
            Int8Sum partial_dots = {};
            UNROLLED_FOR (int n = 0; n < WORDS_PER_SUM; n++) {
                int i = 4 * part + first + n;
                ADD_DOT_INT8(partial_dots, T(code_word)(b, group, i, points), x->codes[i]);
            }
            dot += widen_sum(partial_dots);
        }
        T(add_scaled)(dot, T(scale)(b, group, part), x, part, sum);
    }
}

#endif

CPU_NOINLINE void T(matmul)(OP_PARAMS(Matmul), const MatmulTask *task) {
    uint groups = op->matrix.width / 32;
    int rows = task->rows;
    global const uchar *start = T(tile)(c, op->matrix, task->tiles_before + task->tile);
    size_t stream_bytes = T(tile)(c, op->matrix, task->tile_step) - T(tile)(c, op->matrix, 0);
    global const float *const *x = task->sources;
    T(Unpacked) g;
    Sums sums;
    clear_sums(task, sums);
    if (rows == 1) {
        global const Input *only = (global const Input *)x[0];
        for (uint group = 0; group < groups; group += BLOCK_GROUPS) {
            for (int n = 0; n < task->tiles; n++) {
                Block block = T(block)(start + n * stream_bytes, group, 0);
                float16 sum = sums[n][0];
                uint16 points[BLOCK_GROUPS * POINTS + 1];
#if POINTS
                T(find_points)(block, 0, BLOCK_GROUPS, points);
#endif
                UNROLLED_FOR (uint i = 0; i < BLOCK_GROUPS; i++) {
                    PREFETCH_BLOCK(start + n * stream_bytes, group + i);
                    T(add_group_to_row)(block, i, points + i * POINTS, only + group + i, &sum);
                    COMPILER_BARRIER();
                }
                sums[n][0] = sum;
            }
        }
    } else {
        for (uint group = 0; group < groups; group++) {
            for (int n = 0; n < task->tiles; n++) {
                PREFETCH_BLOCK(start + n * stream_bytes, group);
                T(unpack)(T(block)(start + n * stream_bytes, group, 0), group % BLOCK_GROUPS, &g);
                int r = 0;
                for (; r + 4 <= rows; r += 4) T(add_group)(&g, x + r, group, sums[n] + r, 4);
                if (rows & 2) T(add_group)(&g, x + r, group, sums[n] + r, 2);
                if (rows & 1) T(add_group)(&g, x + rows - 1, group, sums[n] + rows - 1, 1);
            }
        }
    }
    store_result(c, op, task, sums);
}

#undef Input
#undef INPUT_GROUP
#undef WORDS_PER_SUM
