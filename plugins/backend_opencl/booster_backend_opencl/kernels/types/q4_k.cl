// Three words of scales, then eight for each two groups, of which the first has the low nibbles.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return word(b, 3 + group / 2 * 8 + i) >> group % 2 * 4 & EACH_BYTE(15);
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return k_scale(b, group);
}
