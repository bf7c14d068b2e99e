"""BERT models that embed or rerank. `config` reads one, and `tensors` matches its weights."""
