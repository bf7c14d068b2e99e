// Sixteen words, in which each 16 bits hold the 9-bit grid index of eight weights and seven signs.
// Then two words with a nibble of scale for each 16 weights.

INLINE vuint T(grid_index)(Block b, int group, int n) {
    return word(b, 2 * group + n / 2) >> n % 2 * 16 & 511u;
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return eight_signs(word(b, 2 * group + n / 2) >> (n % 2 * 16 + 9) & 127u);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0) * 0.125f; }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return odd_scale(word(b, 16 + group / 4) >> (group % 4 * 8 + part * 4) & 15u);
}
