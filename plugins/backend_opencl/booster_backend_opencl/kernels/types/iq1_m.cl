// Eight words as in IQ1_S, then four with a nibble for each point: three more bits of its grid
// index, and the sign of its delta. Each 16 bits of the last two words hold four 3-bit scales, and
// then a nibble of the block's fp16 scale.

INLINE vfloat T(block_scale)(Block b) {
    vuint first = word(b, 12), second = word(b, 13);
    vuint bits = (first >> 12 & 0xFu) | (first >> 24 & 0xF0u) | (second >> 4 & 0xF00u) |
                 (second >> 16 & 0x7000u);
    vfloat normal = as_vfloat((bits << 13) + (112u << 23));
    vfloat size = bits < 0x400u ? to_vfloat(bits) * 0x1p-24f : normal;
    return (as_vint(second) < 0 ? -size : size) * 0.125f;
}

INLINE vuint T(grid_index)(Block b, int group, int n) {
    vuint high = word(b, 8 + group / 2) >> (group % 2 * 16 + 4 * n) & 7u;
    return unsigned_byte(word(b, group), n) | high << 8;
}

INLINE vuint T(signs)(Block b, int group, int n) {
    return -(word(b, 8 + group / 2) >> (group % 2 * 16 + 4 * n + 3) & 1u) & EACH_BYTE(0x88);
}

INLINE vint T(sub_scale)(Block b, int group, int part) {
    int shift = group / 2 % 2 * 16 + group % 2 * 6 + 3 * part;
    return odd_scale(word(b, 12 + group / 4) >> shift & 7u);
}
