// The arithmetic of the CPU's matmul in integers, which `matmul_int_row.cl` does for one row and
// `matmul_int_panel.cl` for several. Integer sums are exact, and floats are added in one order, so
// both give the same bits. All three files are compiled once for each quantized type.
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
#define IS_FLIPPED NEEDS_SIGNED_CODES(CODE_RANGE)

INLINE uint16 codes_to_multiply(Block b, int group, int i, const uint16 *points) {
    uint16 codes = T(code_word)(b, group, i, points);
    return SIGNED_CODES == IS_FLIPPED ? codes : codes ^ EACH_BYTE(0x80);
}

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
