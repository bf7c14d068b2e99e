// A work-group's task in the attention for prompts: one KV head, and TILE_QUERIES consecutive
// queries of one span. Queries are counted token by token, and within a token head by head.

typedef struct {
    Span span;
    int head, first, end;  // the KV head, and the range of queries
} QueryTile;

typedef struct {
    int row, head;  // the query's row in the batch, and its head among all the query heads
    int2 visible;   // the range of positions that it attends to
    int is_real;    // queries past the tile's end repeat its last one
} Query;

// The flags say whether the launch takes each span's tokens that need no logits, and those that do.
INLINE QueryTile find_query_tile(const Context *c, const FusedAttention *op, int takes_others,
                                 int takes_outputs) {
    QueryTile tile = {batch_span(c, get_group_id(2)), get_group_id(1)};
    int first_token = takes_others ? 0 : tile.span.non_outputs;
    int end_token = takes_outputs ? tile.span.count : tile.span.non_outputs;
    // The last tiles have the most keys, so they start first.
    int number = get_num_groups(0) - 1 - get_group_id(0);
    tile.first = first_token * op->queries_per_kv + number * TILE_QUERIES;
    tile.end = min(tile.first + TILE_QUERIES, end_token * (int)op->queries_per_kv);
    return tile;
}

INLINE Query find_query(const Context *c, const FusedAttention *op, QueryTile tile, int n) {
    uint number = min(tile.first + n, tile.end - 1);
    int row_index = row_in_span(tile.span, number / op->queries_per_kv);
    global const Row *row = batch_row(c, row_index);
    return (Query){row_index, tile.head * op->queries_per_kv + number % op->queries_per_kv,
                   (int2)(first_visible(op->window, row->position), row->last + 1),
                   tile.first + n < tile.end};
}

INLINE Head query_head(const Context *c, const FusedAttention *op, Query query) {
    float scale = scale_at(op, batch_row(c, query.row)->position);
    return find_head(c, op->queries, query.row, query.head, scale);
}

// The positions that any query of the tile attends to.
INLINE int2 tile_range(const Context *c, const FusedAttention *op, QueryTile tile) {
    return (int2)(find_query(c, op, tile, 0).visible.x,
                  find_query(c, op, tile, TILE_QUERIES - 1).visible.y);
}
