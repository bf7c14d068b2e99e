// Eight words as in IQ1_S, and four with a nibble for each point: three more bits of its choice,
// and the sign of its shift. Each half of the last two words has four 3-bit scales, and then a
// nibble of the block's fp16 scale.

INLINE vfloat T(block_scale)(Block b) {
    vuint first = word(b, 12), second = word(b, 13);
    vuint bits = (first >> 12 & 0xFu) | (first >> 24 & 0xF0u) | (second >> 4 & 0xF00u) |
                 (second >> 16 & 0x7000u);
    vfloat normal = as_vfloat((bits << 13) + (112u << 23));
    vfloat size = bits < 0x400u ? to_vfloat(bits) * 0x1p-24f : normal;
    return as_vint(second) < 0 ? -size : size;
}

INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int n = 0; n < 4; n++) {
        vuint rest = word(b, 8 + group / 2) >> (group % 2 * 16 + 4 * n);
        vuint point = look_up_words(T(grid), unsigned_byte(word(b, group), n) | (rest & 7u) << 8);
        decode_point(T(codes), point | (-(rest >> 3 & 1u) & EACH_BYTE(0x88)), g->codes + 2 * n);
    }
    vuint scales = word(b, 12 + group / 4) >> (group / 2 % 2 * 16 + group % 2 * 6);
    UNROLLED (int part = 0; part < 2; part++) {
        g->scale[part] = T(block_scale)(b) * 0.125f * odd_scale(scales >> 3 * part & 7u);
        g->offset[part] = 9.0f * g->scale[part];
    }
}
