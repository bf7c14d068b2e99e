// Eight words for each four groups, two bits a weight.
INLINE void T(decode)(Block b, int group, Group *g) {
    UNROLLED (int i = 0; i < 8; i++)
        g->codes[i] = word(b, group / 4 * 8 + i) >> group % 4 * 2 & EACH_BYTE(3);
    g->scale[0] = g->offset[0] = half_value(b, 0);
}
