// Eight words of bytes, each the grid index of eight weights, and eight words of signs, which
// loading reorders as in Q1_0. Then two words with two more bits of each index, and two of scales.

INLINE vuint T(grid_index)(Block b, int group, int n) {
    vuint high = word(b, 16 + group / 4) >> (group % 4 * 8 + 2 * n) & 3u;
    return unsigned_byte(word(b, group), n) | high << 8;
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return move_bit(word(b, 8 + group), 2 * n, 3) | move_bit(word(b, 8 + group), 2 * n + 1, 7);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0) * 0.125f; }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return odd_scale(word(b, 18 + group / 4) >> (group % 4 * 8 + part * 4) & 15u);
}
