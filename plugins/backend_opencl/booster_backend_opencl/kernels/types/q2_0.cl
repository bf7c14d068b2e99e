// A word for each 16 weights. Loading moves the two bits of weight 4 * i + j to pair i of byte j.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++)
        g->codes[i] = word(b, 2 * group + i / 4) >> i % 4 * 2 & EACH_BYTE(3);
    g->scale[0] = g->offset[0] = half_value(b, 0);
}
