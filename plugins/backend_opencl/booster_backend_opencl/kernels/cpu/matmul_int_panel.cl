// The integer matmul of several rows. It goes through the matrix's columns in chunks of 256, and
// first unpacks a chunk of both tiles to bytes in the L1 cache.

// A chunk of one tile, unpacked.
typedef struct {
    uint16 codes[PARTS][PART_WORDS];
#if HAS_SUB_SCALES
    int16 multipliers[PARTS];
    int16 minimums[PARTS / 2];  // two shorts in each lane
    float16 scale, minimum;
#else
    Scale scales[PARTS];
#endif
} Chunk;

// Unpacks `groups` groups of a tile, which are fewer than a chunk only at the end of its rows.
CPU_NOINLINE void T(unpack)(global const uchar *tile, uint first_group, int groups, Chunk *chunk,
                            Prefetcher *prefetcher) {
    Prefetcher own = *prefetcher;
    for (int first = 0; first < groups; first += BLOCK_GROUPS) {
        Block b = T(block)(tile, first_group + first, 0);
        uint16 points[BLOCK_GROUPS * POINTS + 1];
#if POINTS
        T(find_points)(b, 0, BLOCK_GROUPS, points);
#endif
        UNROLLED_FOR (int group = 0; group < BLOCK_GROUPS; group++) {
            keep_pace(&own, UNPACKING_ROWS);
            uint16 *codes = chunk->codes[(first + group) * SCALES];
            UNROLLED_FOR (int i = 0; i < 8; i++)
                codes[i] = codes_to_multiply(b, group, i, points + group * POINTS);
#if HAS_SUB_SCALES
            UNROLLED_FOR (int half_group = 0; half_group < SCALES; half_group++) {
                int part = group * SCALES + half_group;
                chunk->multipliers[part] = as_multiplier(T(sub_scale)(b, group, half_group));
                if (part % 2) chunk->minimums[part / 2] = minimum_pair(b, part / 2);
            }
#else
            Scale scale = T(scale)(b, group, 0);
            chunk->scales[first + group].scale = scale.scale;
            if (HAS_MINIMUM) chunk->scales[first + group].offset = scale.offset;
#endif
        }
#if HAS_SUB_SCALES
        chunk->scale = T(block_scale)(b), chunk->minimum = T(block_minimum)(b);
        break;  // the chunk is one block
#endif
    }
    *prefetcher = own;
}

// What the rows of a panel need of one chunk of columns.
typedef struct {
    Chunk chunks[2];
    uint first_input, parts;
#ifdef MATRIX_ROWS
    int16 dots[PARTS][2][MATRIX_ROWS];
#endif
} Columns;

#define EACH_SUM(r, n) \
    UNROLL_TO(r, rows, REGISTER_ROWS) UNROLLED_FOR (int n = 0; n < REGISTER_TILES; n++)
typedef int16 Totals[REGISTER_ROWS][REGISTER_TILES];

// Adds the dot products of one part to the totals, times the sub-scales if there are any.
INLINE void add_part(Totals totals, const Chunk *chunks, int part, global const Input *const *x,
                     const int rows) {
    UNROLLED_FOR (int first = 0; first < PART_WORDS; first += SUM_WORDS) {
        Totals partial_sums;
        EACH_SUM(r, n) partial_sums[r][n] = BEGIN_PARTIAL_SUM(totals[r][n]);
        UNROLLED_FOR (int i = first; i < first + SUM_WORDS; i++) {
            EACH_SUM(r, n) {
                partial_sums[r][n] = add_dot(partial_sums[r][n], chunks[n].codes[part][i],
                                             PART_INPUTS(x[r], part)[i], CODE_RANGE);
            }
        }
        EACH_SUM(r, n) {
#if HAS_SUB_SCALES
            END_PARTIAL_SUM(totals[r][n], partial_sums[r][n], chunks[n].multipliers[part]);
#else
            END_PARTIAL_SUM(totals[r][n], partial_sums[r][n], as_multiplier(1));
#endif
        }
    }
}

// The same with dot products that `multiply_matrices` has computed, from this row of them on.
INLINE void add_known_part(Totals totals, const Columns *columns, int first_tile, int part,
                           int matrix_row, const int rows) {
#ifdef MATRIX_ROWS
    EACH_SUM(r, n) {
        int16 dot = columns->dots[part][first_tile + n][matrix_row + r];
#if HAS_SUB_SCALES
        dot *= columns->chunks[first_tile + n].multipliers[part];
#endif
        totals[r][n] += dot;
    }
#endif
}

#define UNKNOWN_DOTS -1

// Adds a chunk's products to the sums of a few rows, which stay in registers meanwhile.
INLINE void add_chunk(const Columns *columns, int first_tile, MatmulTask *task, int first_row,
                      const int rows, int matrix_row, Prefetcher *prefetcher) {
    const Chunk *chunks = columns->chunks + first_tile;
    global const Input *x[REGISTER_ROWS];
    UNROLL_TO(r, rows, REGISTER_ROWS)
        x[r] = (global const Input *)task->inputs[first_row + r] + columns->first_input;
    Prefetcher own = *prefetcher;
#define SUM(r, n) task->sums[first_row + r][first_tile + n]
#if HAS_SUB_SCALES
    Totals totals = {}, minimums = {};
    _Pragma("nounroll") for (int group = 0; group < CHUNK_GROUPS; group++) {
        keep_pace(&own, rows * REGISTER_TILES);
        UNROLLED_FOR (int part = group * SCALES, i = 0; i < SCALES; part++, i++) {
            if (matrix_row == UNKNOWN_DOTS) add_part(totals, chunks, part, x, rows);
            else add_known_part(totals, columns, first_tile, part, matrix_row, rows);
        }
    }
    UNROLLED_FOR (int pair = 0; pair < PARTS / 2; pair++) {
        EACH_SUM(r, n) {
            minimums[r][n] =
                add_short_dot(minimums[r][n], chunks[n].minimums[pair], sum_pair(x[r], pair));
        }
    }
    EACH_SUM(r, n) {
        SUM(r, n) = add_block(SUM(r, n), totals[r][n], minimums[r][n], chunks[n].scale,
                              chunks[n].minimum, x[r]);
    }
#else
    float16 sums[REGISTER_ROWS][REGISTER_TILES];
    EACH_SUM(r, n) sums[r][n] = SUM(r, n);
    _Pragma("nounroll") for (size_t group = 0; group < columns->parts; group++) {
        keep_pace(&own, rows * REGISTER_TILES);
        Totals dots;
        EACH_SUM(r, n) dots[r][n] = initial_dot(x[r] + group);
        if (matrix_row == UNKNOWN_DOTS) add_part(dots, chunks, group, x, rows);
        else add_known_part(dots, columns, first_tile, group, matrix_row, rows);
        EACH_SUM(r, n)
            sums[r][n] = add_group(sums[r][n], dots[r][n], chunks[n].scales[group], x[r] + group);
    }
    EACH_SUM(r, n) SUM(r, n) = sums[r][n];
#endif
    *prefetcher = own;
}

// Takes up to REGISTER_ROWS rows from `first_row` on.
CPU_NOINLINE void T(add_rows)(const Columns *columns, int first_tile, MatmulTask *task,
                             int first_row, Prefetcher *prefetcher) {
    int rows = min(task->rows - first_row, REGISTER_ROWS);
    UNROLLED_FOR (int count = REGISTER_ROWS; count > 0; count--)
        if (rows == count)
            add_chunk(columns, first_tile, task, first_row, count, UNKNOWN_DOTS, prefetcher);
}

#ifdef MATRIX_ROWS
CPU_NOINLINE void T(add_matrix_rows)(Columns *columns, MatmulTask *task, int first_row,
                                     Prefetcher *prefetcher) {
    global const Input *x = (global const Input *)task->inputs[first_row] + columns->first_input;
    COMPILER_BARRIER();  // the compiler does not know which memory AMX's instructions touch
    for (int part = 0; part < columns->parts; part++) {
        const uint16 *codes[2] = {columns->chunks[0].codes[part], columns->chunks[1].codes[part]};
        multiply_matrices(columns->dots[part], codes, PART_INPUTS(x, part), task->row_bytes,
                          PART_WORDS, part);
    }
    COMPILER_BARRIER();
    for (int row = 0; row < MATRIX_ROWS; row += REGISTER_ROWS)
        for (int tile = 0; tile < 2; tile += REGISTER_TILES)
            add_chunk(columns, tile, task, first_row + row, REGISTER_ROWS, row, prefetcher);
}
#endif

// Adds a chunk's products to the sums of all rows.
INLINE void add_columns(Columns *columns, MatmulTask *task, Prefetcher *prefetcher) {
    int row = 0;
#ifdef MATRIX_ROWS
    for (; task->row_bytes && row + MATRIX_ROWS <= task->rows; row += MATRIX_ROWS)
        T(add_matrix_rows)(columns, task, row, prefetcher);
#endif
    for (; row < task->rows; row += REGISTER_ROWS)
        for (int tile = 0; tile < 2; tile += REGISTER_TILES)
            T(add_rows)(columns, tile, task, row, prefetcher);
}

void T(multiply)(const Context *c, Matrix matrix, MatmulTask *task) {
    uint groups = matrix.width / 32;
    global const uchar *tiles[2] = {T(tile)(c, matrix, task->tiles[0]),
                                    T(tile)(c, matrix, task->tiles[1])};
    bool is_one_stream = matrix.pairing != HALVES;
    if (task->rows == 1) return T(multiply_row)(tiles, groups, is_one_stream, task);
#ifdef MATRIX_ROWS
    if (task->rows >= MATRIX_ROWS) begin_matrices(PART_WORDS);
#endif
    size_t tile_bytes = groups / BLOCK_GROUPS * BLOCK_BYTES;
    Prefetcher prefetcher = new_prefetcher(tiles, tile_bytes, BLOCK_BYTES / BLOCK_GROUPS,
                                           task->rows, CHUNK_BYTES + 2048);
    Columns columns;
    for (uint first = 0; first < groups; first += CHUNK_GROUPS) {
        int count = min(groups - first, CHUNK_GROUPS);
        columns.first_input = first / CHUNK_GROUPS * INPUTS_PER_CHUNK;
        columns.parts = count * SCALES;
        for (int n = 0; n < 2; n++)
            T(unpack)(tiles[n], first, count, columns.chunks + n, &prefetcher);
        add_columns(&columns, task, &prefetcher);
    }
#ifdef MATRIX_ROWS
    if (task->rows >= MATRIX_ROWS) end_matrices();
#endif
}
