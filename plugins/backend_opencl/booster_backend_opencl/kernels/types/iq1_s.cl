// Eight words of bytes, each the grid index of eight weights. Then 16 bits for each group: three
// more bits of each index, three of scale, and the sign of the delta, 1/8, added to all 32 weights.

INLINE vuint T(grid_index)(Block b, int group, int n) {
    vuint high = word(b, 8 + group / 2) >> (group % 2 * 16 + 3 * n) & 7u;
    return unsigned_byte(word(b, group), n) | high << 8;
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return -(word(b, 8 + group / 2) >> (group % 2 * 16 + 15) & 1u) & EACH_BYTE(0x88);
}

INLINE vfloat T(block_scale)(Block b) { return fp16_value(b, 0) * 0.125f; }

INLINE vint T(sub_scale)(Block b, int group, int part) {
    return odd_scale(word(b, 8 + group / 2) >> (group % 2 * 16 + 12) & 7u);
}
