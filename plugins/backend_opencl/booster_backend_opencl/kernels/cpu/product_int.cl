// A tile of quantized weights times a band of rounded rows, in integers. Compiled for each type.

#if LARGEST_CODE > 63

#define Operand ShortGroup
#define OPERANDS s->shorts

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
    ready->scale = g.scale[0];
}

INLINE void T(add_group)(const T(Ready) *g, global const Operand *x, float16 *sums, const int rows) {
    int16 dots[4] = {0, 0, 0, 0};
    UNROLLED (int i = 0; i < 16; i++) {
        UNROLLED (int r = 0; r < rows; r++) {
            dots[r] += multiply_shorts(g->codes[i], x[r].codes[i]);
            IN_ORDER(dots[r]);
        }
    }
    UNROLLED (int r = 0; r < rows; r++) sums[r] += convert_float16(dots[r]) * (g->scale * x[r].scale);
}

#else

#define Operand ByteGroup
#define OPERANDS s->bytes
// The words whose products a short can add up.
#define SHORT_RUN (LARGEST_CODE > 31 ? 2 : LARGEST_CODE > 15 || SCALES == 2 ? 4 : 8)

typedef Group T(Ready);

INLINE void T(prepare)(Block b, int group, Group *g) {
    T(decode)(b, group, g);
    if (SCALES == 2) g->offset[1] -= g->offset[0];  // to suit the operand's sums
}

INLINE void T(add_group)(const Group *g, global const Operand *x, float16 *sums, const int rows) {
    UNROLLED (int part = 0; part < SCALES; part++) {
        int16 dots[4] = {0, 0, 0, 0};
        UNROLLED (int run = part * 4; run < part * 4 + 8 / SCALES; run += SHORT_RUN) {
            Shorts512 pairs[4] = {0};
            UNROLLED (int i = run; i < run + SHORT_RUN; i++) {
                UNROLLED (int r = 0; r < rows; r++) {
                    pairs[r] += multiply_bytes(g->codes[i], x[r].codes[i]);
                    IN_ORDER(pairs[r]);
                }
            }
            UNROLLED (int r = 0; r < rows; r++)
                dots[r] += multiply_shorts(AS(uint16, pairs[r]), 0x00010001);
        }
        UNROLLED (int r = 0; r < rows; r++) {
            sums[r] += convert_float16(dots[r]) * (g->scale[part] * x[r].scale);
            sums[r] -= g->offset[part] * x[r].sums[part];
        }
    }
}

#endif

static void T(product)(STEP, int tile, int first, int rows) {
    uint groups = s->width / 32;
    global const uchar *weights = T(tile)(c, s, tile);
    global const Operand *x = (global const Operand *)(c->scratch + OPERANDS) + (size_t)first * groups;
    T(Ready) g;
    if (rows == 1) {  // all stays in registers
        float16 sum = 0.0f;
        for (uint block = 0; block < groups; block += BLOCK_GROUPS) {
            UNROLLED (uint i = 0; i < BLOCK_GROUPS; i++) {
                read_ahead(weights, block + i, BLOCK_BYTES / BLOCK_GROUPS);
                T(prepare)(T(block)(weights, block, 0), i, &g);
                T(add_group)(&g, x + block + i, &sum, 1);
            }
        }
        finish(c, s, tile, first, sum);
        return;
    }
    float16 sums[BAND];
    for (int r = 0; r < rows; r++) sums[r] = 0.0f;
    for (uint group = 0; group < groups; group++, x += rows) {
        read_ahead(weights, group, BLOCK_BYTES / BLOCK_GROUPS);
        T(prepare)(T(block)(weights, group, 0), group % BLOCK_GROUPS, &g);
        int r = 0;
        for (; r + 4 <= rows; r += 4) T(add_group)(&g, x + r, sums + r, 4);
        if (rows & 2) T(add_group)(&g, x + r, sums + r, 2);
        if (rows & 1) T(add_group)(&g, x + rows - 1, sums + rows - 1, 1);
    }
    for (int r = 0; r < rows; r++) finish(c, s, tile, first + r, sums[r]);
}

#undef Operand
#undef OPERANDS
#undef SHORT_RUN
