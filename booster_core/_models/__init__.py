"""Finding a model, estimating its memory, and choosing the backend that runs it."""
