INLINE vfloat T(value)(Block b, int i) { return as_vfloat(word(b, i)); }
