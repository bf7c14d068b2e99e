// What a CPU's products share. A task is two tiles of the matrix times one band of rows.
//
// The tiles lie far apart, and the next task has the tile after each. So a thread reads two long
// streams at once, which a core gets from memory quicker than one.

#define STREAMS 2
#define AHEAD_BYTES 1024

typedef struct {
    int tile, tiles, apart;
    int row, rows;
} Patch;

typedef float16 Sums[STREAMS][BAND];

// The tasks for one band: as many for each thread, and no more than it takes.
INLINE int count_patches(STEP) {
    int threads = c->threads, tiles = s->height / TILE;
    return min((tiles + STREAMS * threads - 1) / (STREAMS * threads) * threads, tiles);
}

INLINE Patch find_patch(STEP, int task) {
    int apart = count_patches(c, s), tile = task % apart, row = task / apart * BAND;
    int tiles = (s->height / TILE - tile + apart - 1) / apart;
    Patch patch = {tile, tiles, apart, row, min(count_rows(c, s) - row, BAND)};
    return patch;
}

// A block is not read in order, so all of the next must be on its way.
#define READ_AHEAD(tile, group)                                          \
    UNROLLED (int at = 0; at < BLOCK_BYTES / BLOCK_GROUPS; at += 64) \
        PREFETCH(tile + (group) * (BLOCK_BYTES / BLOCK_GROUPS) + BLOCK_BYTES + AHEAD_BYTES + at)

INLINE void clear(Patch patch, Sums sums) {
    for (int r = 0; r < patch.rows; r++) UNROLLED (int n = 0; n < STREAMS; n++) sums[n][r] = 0.0f;
}

INLINE void finish(STEP, Patch patch, Sums sums) {
    for (int n = 0, tile = patch.tile; n < patch.tiles; n++, tile += patch.apart) {
        for (int r = 0; r < patch.rows; r++) {
            float16 sum = sums[n][r];
            if (s->gain) sum *= vector_at(c, s->gain)[tile];
            if (s->bias) sum += vector_at(c, s->bias)[tile];
            if (s->cap) sum = soft_cap16(sum, s->cap);
            ((global float16 *)target_row(c, s, patch.row + r))[tile] = sum;
        }
    }
}
