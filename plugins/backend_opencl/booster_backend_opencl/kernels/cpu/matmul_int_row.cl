// The integer matmul of a single row, as in decode. It multiplies the codes as it decodes them.

#define REPEAT_BYTES 2304

// Prefetches that come in a burst are much less effective, as if the core dropped some. So they are
// spread over a block's words, and an instruction set may have each line asked for several times.
INLINE void prefetch_for_word(Block b, const int word) {
    const int words = 8 * BLOCK_GROUPS, lines = (BLOCK_BYTES + 63) / 64;
    if (word * lines / words == (word + 1) * lines / words) return;
    global const uchar *line = (global const uchar *)b.fp16s + word * lines / words * 64;
    UNROLLED_FOR (int n = 1; n <= PREFETCH_REPEATS; n++)
        PREFETCH(line + (PREFETCH_REPEATS == 1 ? AHEAD_BYTES : n * REPEAT_BYTES));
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
