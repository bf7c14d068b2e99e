// Each weight type is compiled on its own, once for all models. This file joins a model's types.

#define DECLARE(name)                                                   \
    void multiply_##name(const Context *c, Matrix matrix, MatmulTask *task); \
    void embed_##name(OP_PARAMS(Embed), int row);
EACH_TYPE(DECLARE)

void multiply(OP_PARAMS(Matmul), MatmulTask *task) {
#define MULTIPLY_AS(name) case name: multiply_##name(c, op->matrix, task); break;
    switch (op->matrix.type) { EACH_TYPE(MULTIPLY_AS) }
}

void embed(OP_PARAMS(Embed), int row) {
#define EMBED_AS(name) case name: embed_##name(c, op, row); break;
    switch (op->matrix.type) { EACH_TYPE(EMBED_AS) }
}
