// As Q4_K, with eight words after the scales. Bit n of their bytes is the fifth bit in group n.
INLINE void T(decode)(Block b, int group, Group *g) {
    decode_k_scales(b, group, g);
    UNROLLED (int i = 0; i < 8; i++) {
        vuint low = word(b, 11 + group / 2 * 8 + i) >> group % 2 * 4 & EACH_BYTE(15);
        g->codes[i] = low | (word(b, 3 + i) >> group & EACH_BYTE(1)) << 4;
    }
}
