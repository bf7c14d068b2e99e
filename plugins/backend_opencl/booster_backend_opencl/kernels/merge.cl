// Joins what a query gathered from each chunk of its keys.

// Chunks are always joined by this function and in order, whichever task computed them. So on a
// CPU a row's result does not depend on the rest of its batch.
INLINE void join(Partial *all, const Partial *more) {
    float top = LARGER(all->top, more->top);
    float16 differences = all->top - top;
    differences.s1 = more->top - top;
    float2 weights = exp16(differences).s01;
    for (int i = 0; i < HEAD / 16; i++)
        all->values[i] = all->values[i] * weights.x + more->values[i] * weights.y;
    all->total = all->total * weights.x + more->total * weights.y;
    all->top = top;
}

APART void merge(STEP, int row) {
    int heads = s->height * GROUP;
    global float *mixed = target_row(c, s, row);
    SHARE_OUT(head, heads) {
        global const Partial *parts = partial_of(c, s->source, heads, row, head);
        Partial all = parts[0];
        for (int split = 1; split < c->batch->splits; split++) {
            Partial more = parts[split];
            join(&all, &more);
        }
        float inverse = 1.0f / all.total;
        for (int i = 0; i < HEAD_VALUES; i++)
            mixed[s->first + head * HEAD_VALUES + i] = ((float *)all.values)[i] * inverse;
    }
    team_wait();
    make_operand(c, s, row, (global const float16 *)mixed);
}
