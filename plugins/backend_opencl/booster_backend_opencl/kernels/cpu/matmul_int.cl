// The CPU's matmul in integers. Compiled once for each quantized type.
//
// It goes through a matrix's columns in chunks of 256. For several rows, a chunk of both tiles is
// first unpacked to bytes in the L1 cache. A single row multiplies the codes as it decodes them.
// Integer sums are exact, and floats are added in one order, so both ways give the same bits.
//
// A part is the weights that share a scale. In a type with sub-scales, the parts of a whole block
// are summed as integers, with the sub-scales as multipliers. In the other types each group is
// turned into floats.

#define CHUNK_GROUPS 8
#define CHUNK_BYTES (CHUNK_GROUPS * BLOCK_BYTES / BLOCK_GROUPS)
#define PARTS (CHUNK_GROUPS * SCALES)
#define PART_WORDS (8 / SCALES)
#define SUM_WORDS min(PART_WORDS, PARTIAL_SUM_WORDS(CODE_RANGE))

// Codes count from 0 here, also Q8_0's. They are flipped to signed bytes if `add_dot` wants that.
#define CODE_RANGE (SIGNED_CODES ? 255 : MAX_CODE)
#define IS_FLIPPED SIGNS_CODES(CODE_RANGE)

INLINE uint16 codes_to_multiply(Block b, int group, int i, const uint16 *points) {
    uint16 codes = T(code_word)(b, group, i, points);
    return SIGNED_CODES == IS_FLIPPED ? codes : codes ^ EACH_BYTE(0x80);
}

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

#if HAS_SUB_SCALES

#define Input InputBlock
#define INPUTS_PER_CHUNK 1
#define PART_INPUTS(x, part) ((x)->codes + (part) * PART_WORDS)

INLINE int16 minimum_pair(Block b, int pair) {
    int16 first = T(sub_minimum)(b, 2 * pair / SCALES, 0);
    int16 second = T(sub_minimum)(b, (2 * pair + 1) / SCALES, SCALES - 1);
    return (first & 0xFFFF) | second << 16;
}

INLINE int sum_pair(global const Input *x, int pair) {
    return ((global const int *)(SCALES == 1 ? x->group_sums : x->half_sums))[pair];
}

INLINE float16 add_block(float16 sum, int16 total, int16 minimums, float16 scale, float16 minimum,
                         global const Input *x) {
    float16 offset = convert_float16(minimums) * minimum;
    float16 product = convert_float16(total) * scale - offset;
    return product * x->scale + sum;
}

#else

#define Input InputGroup
#define INPUTS_PER_CHUNK CHUNK_GROUPS
#define PART_INPUTS(x, part) (x)[part].codes

// What a group's dot product begins with, so that it ends as if the zero code were 0.
INLINE int initial_dot(global const Input *x) {
    return IS_FLIPPED ? (128 - ZERO_CODE - 128 * SIGNED_CODES) * x->sum : x->bias;
}

INLINE float16 add_group(float16 sum, int16 dot, Scale scale, global const Input *x) {
    float16 both_scales = scale.scale * x->scale;
    sum = convert_float16(dot) * both_scales + sum;
    return HAS_MINIMUM ? sum - scale.offset * x->scaled_sum : sum;
}

#endif

// Partial sums of ints may begin at the total, if they need no multiplier.
#define CONTINUES_TOTAL (!HAS_SUB_SCALES && !HAS_SHORT_SUMS)
#define BEGIN_PARTIAL_SUM(total) (CONTINUES_TOTAL ? (total) : (int16)0)
#define END_PARTIAL_SUM(total, partial_sum, multiplier) \
    total = CONTINUES_TOTAL ? (partial_sum) : add_multiple(total, partial_sum, multiplier)

// One row.

// A core drops prefetches that come in a burst, or while its queue is full. So they are spread over
// a block's words, and an instruction set may have each line asked for several times.
INLINE void prefetch_for_word(Block b, const int word) {
    const int words = 8 * BLOCK_GROUPS, lines = (BLOCK_BYTES + 63) / 64;
    if (word * lines / words == (word + 1) * lines / words) return;
    global const uchar *line = (global const uchar *)b.fp16s + word * lines / words * 64;
    UNROLLED_FOR (int n = 1; n <= PREFETCH_REPEATS; n++)
        PREFETCH(line + (PREFETCH_REPEATS == 1 ? AHEAD_BYTES : n * 2304));
}

INLINE int16 add_part_of_row(int16 total, Block b, int group, int part, const uint16 *points,
                             global const int *inputs, int16 multiplier) {
    UNROLLED_FOR (int first = 0; first < PART_WORDS; first += SUM_WORDS) {
        int16 partial_sum = BEGIN_PARTIAL_SUM(total);
        UNROLLED_FOR (int i = first; i < first + SUM_WORDS; i++) {
            uint16 codes = codes_to_multiply(b, group, part * PART_WORDS + i, points);
            partial_sum = add_dot(partial_sum, codes, inputs[i], CODE_RANGE);
            prefetch_for_word(b, 8 * group + part * PART_WORDS + i);
        }
        END_PARTIAL_SUM(total, partial_sum, multiplier);
    }
    return total;
}

// Adds the products of the block that begins with the given group of a tile.
INLINE float16 add_block_of_row(float16 sum, global const uchar *tile, uint first_group,
                                global const Input *x) {
    Block b = T(block)(tile, first_group, 0);
    uint16 points[BLOCK_GROUPS * POINTS + 1];
#if POINTS
    T(find_points)(b, 0, BLOCK_GROUPS, points);
#endif
#if HAS_SUB_SCALES
    int16 total = 0, minimums = 0;
    UNROLLED_FOR (int group = 0; group < BLOCK_GROUPS; group++) {
        UNROLLED_FOR (int half_group = 0; half_group < SCALES; half_group++) {
            int part = group * SCALES + half_group;
            int16 multiplier = as_multiplier(T(sub_scale)(b, group, half_group));
            total = add_part_of_row(total, b, group, half_group, points + group * POINTS,
                                    PART_INPUTS(x, part), multiplier);
            if (part % 2 == 0) continue;
            minimums = add_short_dot(minimums, minimum_pair(b, part / 2), sum_pair(x, part / 2));
        }
        COMPILER_BARRIER();
    }
    return add_block(sum, total, minimums, T(block_scale)(b), T(block_minimum)(b), x);
#else
    UNROLLED_FOR (int group = 0; group < BLOCK_GROUPS; group++) {
        int16 dot = add_part_of_row(initial_dot(x + group), b, group, 0, points, x[group].codes,
                                    as_multiplier(1));
        sum = add_group(sum, dot, T(scale)(b, group, 0), x + group);
        COMPILER_BARRIER();
    }
    return sum;
#endif
}

CPU_NOINLINE void T(multiply_row)(global const uchar *const tiles[2], uint groups,
                                  bool is_one_stream, MatmulTask *task) {
    global const Input *x = (global const Input *)task->inputs[0];
    // Two streams take turns block by block.
    uint turn_groups = is_one_stream ? groups : BLOCK_GROUPS;
    for (uint first = 0; first < groups; first += turn_groups) {
        _Pragma("nounroll") for (int n = 0; n < 2; n++) {
            float16 sum = task->sums[0][n];
            for (uint group = first; group < first + turn_groups; group += BLOCK_GROUPS) {
                global const Input *input = x + group / (CHUNK_GROUPS / INPUTS_PER_CHUNK);
                sum = add_block_of_row(sum, tiles[n], group, input);
            }
            task->sums[0][n] = sum;
        }
    }
}

// Several rows.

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
                          PART_WORDS, CODE_RANGE, part);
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
