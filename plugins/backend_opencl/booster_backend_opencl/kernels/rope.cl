// Rotates queries and keys by their position, and puts keys and values in the cache.
// Loading orders each head so that value i turns with value i + HEAD / 2.

// A row's cosines, then its sines. All layers with the same frequencies share them.
APART void angles(STEP, int row) {
    global float *turn = target_row(c, s, row);
    float position = batch_row(c, row).position;
    SHARE_OUT(i, HEAD / 2) {
        float angle = position * c->vectors[s->frequencies + i];
        turn[i] = cos(angle) * s->scale;
        turn[i + HEAD / 2] = sin(angle) * s->scale;
    }
}

INLINE void turn_head(STEP, global float16 *x, uint norm, global const float16 *turn, float scale) {
    if (norm) {
        float16 squares = 0.0f;
        for (int i = 0; i < HEAD / 16; i++) squares += x[i] * x[i];
        float inverse = 1.0f / sqrt(sum16(squares) / HEAD_VALUES + s->epsilon);
        for (int i = 0; i < HEAD / 16; i++) x[i] *= inverse * vector_at(c, norm)[i];
    }
    for (int i = 0, j = HEAD / 32; i < HEAD / 32; i++, j++) {
        float16 a = x[i] * scale, b = x[j] * scale;
        x[i] = a * turn[i] - b * turn[j];
        x[j] = a * turn[j] + b * turn[i];
    }
}

// An infinity in the cache would spoil even the rows that give it no weight.
INLINE float16 within_half(float16 x) {
    return x > 65504.0f ? (float16)65504.0f : x < -65504.0f ? (float16)-65504.0f : x;
}

// A row holds all query heads, then all key heads, then all value heads.
APART void rope(STEP, int at) {
    Row row = batch_row(c, at);
    int queries = s->height * GROUP, cell = row.position % PAGE;
    global const float16 *turn = (global const float16 *)(c->scratch + s->angles + at * HEAD);
    float scale = s->scale;
    if (s->period) scale *= 1.0f + s->growth * log(1.0f + row.position / s->period);
    SHARE_OUT(head, queries + 2 * s->height) {
        global float16 *x = (global float16 *)(source_row(c, s, at) + head * HEAD);
        if (head < queries) {
            turn_head(c, s, x, s->query_norm, turn, scale);
        } else if (head < queries + s->height) {
            turn_head(c, s, x, s->key_norm, turn, 1.0f);
            global half *keys = keys_of(c, s, row, head - queries, row.position) + cell;
            for (int i = 0; i < HEAD / 16; i++)
                store_halves(within_half(x[i]), keys + i * 16 * PAGE, PAGE);
        } else {
            global half *keys = keys_of(c, s, row, head - queries - s->height, row.position);
            for (int i = 0; i < HEAD / 16; i++)
                store_halves(within_half(x[i]), keys + KEYS_SIZE + cell * HEAD + i * 16, 1);
        }
    }
}
