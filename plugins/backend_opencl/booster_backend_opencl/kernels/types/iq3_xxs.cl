// Sixteen words of bytes, each the grid index of four weights. Then a word for each group, with
// seven signs for each eight weights and a scale.

INLINE vuint T(grid_index)(Block b, int group, int n) {
    return unsigned_byte(word(b, 2 * group + n / 4), n % 4);
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return eight_signs(word(b, 16 + group) >> 7 * n & 127u);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0) * 0.25f; }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return odd_scale(word(b, 16 + group) >> 28);
}
