"""Runs the models that embed or rerank text."""
