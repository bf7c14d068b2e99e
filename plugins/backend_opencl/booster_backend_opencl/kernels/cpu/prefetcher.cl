// Prefetches a matmul's two tiles at an even pace through all the work on them. Memory and the core
// then work at the same time, so that a few rows take little longer than one.

#define UNPACKING_ROWS 4  // unpacking a group takes about as long as multiplying it by these rows
#define PACE_UNITS 16     // `due` and `pace` count sixteenths of a byte

typedef struct {
    global const uchar *next, *end;  // in the first tile
    global const uchar *following;   // the first tile of the next task
    size_t distance;                 // from the first tile to the second
    int due, pace;  // what is to be prefetched now, and what one group times one row adds to that
} Prefetcher;

INLINE Prefetcher new_prefetcher(global const uchar *const tiles[2], size_t tile_bytes,
                                 int group_bytes, int rows, size_t ahead_bytes) {
    Prefetcher p = {.end = tiles[0] + tile_bytes, .distance = tiles[1] - tiles[0]};
    p.following = p.distance == tile_bytes ? p.end + tile_bytes : p.end;
    p.next = tiles[0] + min(ahead_bytes, tile_bytes);
    p.pace = group_bytes * PACE_UNITS / (2 * (UNPACKING_ROWS + rows)) + 1;
    return p;
}

// Called for each group of a tile, as it is multiplied by these rows.
INLINE void keep_pace(Prefetcher *p, const int rows) {
    p->due += rows * p->pace;
    _Pragma("nounroll") for (; p->due > 0; p->due -= 64 * PACE_UNITS) {
        if (p->next >= p->end) p->next = p->following, p->end = p->following + p->distance;
        PREFETCH(p->next), PREFETCH(p->next + p->distance);
        p->next += 64;
    }
}
