// A tile of quantized weights times a band of rounded rows, in integers. Compiled for each type.

#define OPERAND(r) ((global const Operand *)x[r])[group]

#if SIGNED_CODES

#define Operand ShortGroup

typedef struct {
    uint16 codes[16];
    float16 scale;
} T(Ready);

INLINE void T(prepare)(Block b, int group, T(Ready) *ready) {
    Group g;
    T(decode)(b, group, &g);
    UNROLLED (int i = 0; i < 8; i++) {
        ready->codes[2 * i] = AS(uint16, AS(UShorts512, g.codes[i]) << 8);
        ready->codes[2 * i + 1] = g.codes[i] & 0xFF00FF00u;
    }
    ready->scale = g.scales[0].scale;
}

INLINE void T(add_group)(const T(Ready) *g, global const float *const *x, uint group,
                         float16 *sums, const int rows) {
    int16 dots[4] = {0, 0, 0, 0};
    UNROLLED (int i = 0; i < 16; i++) {
        UP_TO(r, rows, 4) ADD_SHORT_PRODUCTS(dots[r], g->codes[i], OPERAND(r).codes[i]);
    }
    UP_TO(r, rows, 4) sums[r] += convert_float16(dots[r]) * (g->scale * OPERAND(r).scale);
}

INLINE void T(add_group_to_one)(Block b, int group, const uint16 *points, global const Operand *x,
                                float16 *sum) {
    T(Ready) g;
    global const float *row = (global const float *)x;
    T(prepare)(b, group, &g);
    T(add_group)(&g, &row, 0, sum, 1);
}

#else

#define Operand ByteGroup
// The words whose products a `ByteSum` can add up, given how the input was rounded for this type.
#if SUMS_BYTES_IN_SHORTS
#define WORDS_PER_SUM (LARGEST_CODE > 63 ? 2 : LARGEST_CODE > 15 || SCALES == 2 ? 4 : 8)
#else
#define WORDS_PER_SUM (8 / SCALES)
#endif

typedef Group T(Ready);

INLINE void T(prepare)(Block b, int group, Group *g) { T(decode)(b, group, g); }

INLINE void T(add_scaled)(int16 dot, Scale scale, global const Operand *x, int part, float16 *sum) {
    *sum += convert_float16(dot) * (scale.scale * x->scale);
    *sum -= scale.offset * (SCALES == 1 ? x->sum : x->half_sums[part]);
}

INLINE void T(add_group)(const Group *g, global const float *const *x, uint group, float16 *sums,
                         const int rows) {
    UNROLLED (int part = 0; part < SCALES; part++) {
        int16 dots[4] = {0, 0, 0, 0};
        UNROLLED (int first = 0; first < 8 / SCALES; first += WORDS_PER_SUM) {
            ByteSum products[4] = {};
            UNROLLED (int n = 0; n < WORDS_PER_SUM; n++) {
                int i = 4 * part + first + n;
                UP_TO(r, rows, 4) ADD_BYTE_PRODUCTS(products[r], g->codes[i], OPERAND(r).codes[i]);
            }
            UP_TO(r, rows, 4) {
                dots[r] += total_of(products[r]);
                IN_ORDER(dots[r]);
            }
        }
        UP_TO(r, rows, 4) T(add_scaled)(dots[r], g->scales[part], &OPERAND(r), part, sums + r);
    }
}

// The same sums for one row. Codes are multiplied as they are decoded, so they stay in registers.
INLINE void T(add_group_to_one)(Block b, int group, const uint16 *points, global const Operand *x,
                                float16 *sum) {
    UNROLLED (int part = 0; part < SCALES; part++) {
        int16 dot = 0;
        UNROLLED (int first = 0; first < 8 / SCALES; first += WORDS_PER_SUM) {
            ByteSum products = {};
            UNROLLED (int n = 0; n < WORDS_PER_SUM; n++) {
                int i = 4 * part + first + n;
                ADD_BYTE_PRODUCTS(products, T(code_word)(b, group, i, points), x->codes[i]);
            }
            dot += total_of(products);
        }
        T(add_scaled)(dot, T(scale)(b, group, part), x, part, sum);
    }
}

#endif

APART void T(matmul)(DOING(Matmul), const Patch *patch) {
    uint groups = op->matrix.width / 32;
    int rows = patch->rows;
    global const uchar *start = T(tile)(c, op->matrix, patch->tiles_before + patch->tile);
    size_t apart = T(tile)(c, op->matrix, patch->apart) - T(tile)(c, op->matrix, 0);
    global const float *const *x = patch->sources;
    T(Ready) g;
    Sums sums;
    clear(patch, sums);
    if (rows == 1) {
        global const Operand *only = (global const Operand *)x[0];
        for (uint group = 0; group < groups; group += BLOCK_GROUPS) {
            for (int n = 0; n < patch->tiles; n++) {
                Block block = T(block)(start + n * apart, group, 0);
                float16 sum = sums[n][0];
                uint16 points[BLOCK_GROUPS * POINTS + 1];
#if POINTS
                T(find_points)(block, 0, BLOCK_GROUPS, points);
#endif
                UNROLLED (uint i = 0; i < BLOCK_GROUPS; i++) {
                    READ_AHEAD(start + n * apart, group + i);
                    T(add_group_to_one)(block, i, points + i * POINTS, only + group + i, &sum);
                    READ_AGAIN();
                }
                sums[n][0] = sum;
            }
        }
    } else {
        for (uint group = 0; group < groups; group++) {
            for (int n = 0; n < patch->tiles; n++) {
                READ_AHEAD(start + n * apart, group);
                T(prepare)(T(block)(start + n * apart, group, 0), group % BLOCK_GROUPS, &g);
                int r = 0;
                for (; r + 4 <= rows; r += 4) T(add_group)(&g, x + r, group, sums[n] + r, 4);
                if (rows & 2) T(add_group)(&g, x + r, group, sums[n] + r, 2);
                if (rows & 1) T(add_group)(&g, x + rows - 1, group, sums[n] + rows - 1, 1);
            }
        }
    }
    finish(c, op, patch, sums);
}

#undef Operand
#undef OPERAND
#undef WORDS_PER_SUM
