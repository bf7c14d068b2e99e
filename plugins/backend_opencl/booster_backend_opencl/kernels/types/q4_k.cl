// Three words of scales, then eight for each two groups, of which the first has the low nibbles.
INLINE void T(decode)(Block b, int group, Group *g) {
    decode_k_scales(b, group, g);
    UNROLLED (int i = 0; i < 8; i++)
        g->codes[i] = word(b, 3 + group / 2 * 8 + i) >> group % 2 * 4 & EACH_BYTE(15);
}
