// One task of a matmul: two tiles of the matrix times one panel of input rows.

typedef struct {
    int tiles[2];  // their places in memory, numbered across all experts
    int rows;
    global const float *inputs[CPU_PANEL_ROWS];
    size_t row_bytes;  // the distance between all the inputs, or 0 if they are scattered
    float16 sums[CPU_PANEL_ROWS][2];  // the result
} MatmulTask;

// How far ahead of its reading a thread prefetches, in each stream.
#define AHEAD_BYTES(is_one_stream) (BLOCK_BYTES + ((is_one_stream) ? 3072 : 1024))

// Prefetches the bytes that lie `distance` after those of one group in a tile.
#define PREFETCH_GROUP(tile, group, distance)                                  \
    UNROLLED_FOR (int byte = 0; byte < BLOCK_BYTES / BLOCK_GROUPS; byte += 64) \
        PREFETCH((tile) + (group) * (BLOCK_BYTES / BLOCK_GROUPS) + (distance) + byte)

// These two run the weight type's own function. See `cpu/types.cl`.
void multiply(const Context *c, global const Matmul *op, MatmulTask *task);
void embed(const Context *c, global const Embed *op, int row);
