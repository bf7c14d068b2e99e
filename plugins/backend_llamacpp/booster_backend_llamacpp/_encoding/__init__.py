"""Models that embed or rerank."""
