INLINE vfloat T(value)(Block b, int i) { return as_vfloat(fp16_bits(b, i) << 16); }
