// What a CPU's products share. A task is one tile of the matrix times one band of rows.

#define AHEAD_BYTES 3072

// The processor's own prefetcher does not look far enough to keep the memory busy.
INLINE void read_ahead(global const uchar *tile, uint group, const int group_bytes) {
    UNROLLED (int at = 0; at < group_bytes; at += 64)
        PREFETCH(tile + group * group_bytes + AHEAD_BYTES + at);
}

INLINE void finish(STEP, int tile, int row, float16 sum) {
    if (s->gain) sum *= vector_at(c, s->gain)[tile];
    if (s->bias) sum += vector_at(c, s->bias)[tile];
    if (s->cap) sum = soft_cap16(sum, s->cap);
    ((global float16 *)target_row(c, s, row))[tile] = sum;
}
