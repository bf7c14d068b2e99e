// Loading gives each of three groups eight words, with a code in the low six bits of each byte.
// Their top two bits hold the codes of a fourth group. That comes twice, and then four words with a
// signed scale for each 16 weights.
INLINE void T(decode)(Block b, int group, Group *g) {
    int first = group / 4 * 24, n = group % 4;
    if (n < 3) {
        UNROLLED (int i = 0; i < 8; i++) g->codes[i] = word(b, first + 8 * n + i) & EACH_BYTE(63);
    } else {
        UNROLLED (int i = 0; i < 8; i++)
            g->codes[i] = (word(b, first + i) >> 6 & EACH_BYTE(0x03)) |
                          (word(b, first + 8 + i) >> 4 & EACH_BYTE(0x0C)) |
                          (word(b, first + 16 + i) >> 2 & EACH_BYTE(0x30));
    }
    UNROLLED (int part = 0; part < 2; part++) {
        vint scale = signed_byte(word(b, 48 + group / 2), group % 2 * 2 + part);
        g->scale[part] = half_value(b, 0) * to_vfloat(scale);
        g->offset[part] = 32.0f * g->scale[part];
    }
}
