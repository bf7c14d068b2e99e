"""What runs inside a model's process: prompts in, text out."""
