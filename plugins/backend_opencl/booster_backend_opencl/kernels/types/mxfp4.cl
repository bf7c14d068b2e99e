// A scale, which loading makes a bfloat16, then four words of 4-bit floats.

INLINE vuint T(four_codes)(Block b, int group, int i) {
    return look_up_bytes(T(codes), nibbles(b, 0, i));
}

INLINE Scale T(scale)(Block b, int group, int part) {
    return CENTERED(as_vfloat(fp16_bits(b, 0) << 16));
}
