// Two words for each group. Each byte of the first is the grid index of eight weights. The second
// has seven signs for each of those points, and a scale.

INLINE vuint T(grid_index)(Block b, int group, int n) {
    return unsigned_byte(word(b, 2 * group), n);
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return eight_signs(word(b, 2 * group + 1) >> 7 * n & 127u);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0) * 0.125f; }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return odd_scale(word(b, 2 * group + 1) >> 28);
}
