// One task of a matmul: two tiles of the matrix times one panel of input rows.

typedef struct {
    int tiles[2];  // their places in memory, numbered across all experts
    int rows;
    global const float *inputs[CPU_PANEL_ROWS];
    size_t row_bytes;  // the distance between all the inputs, or 0 if they are scattered
    float16 sums[CPU_PANEL_ROWS][2];  // the result
} MatmulTask;

// A decoder does not read its block in order, so all of the next block must have been prefetched.
#define AHEAD_BYTES (BLOCK_BYTES + 1024)

// These two run the weight type's own function. See `cpu/types.cl`.
void multiply(const Context *c, global const Matmul *op, MatmulTask *task);
void embed(const Context *c, global const Embed *op, int row);
