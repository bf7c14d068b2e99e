// As Q4_K, with eight words after the scales. Bit n of their bytes is the fifth bit in group n.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    vuint low = word(b, 11 + group / 2 * 8 + i) >> group % 2 * 4 & EACH_BYTE(15);
    return low | move_bit(word(b, 3 + i), group, 4);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return k_scale(b, group);
}
