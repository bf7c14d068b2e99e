"""The one sum of what a model takes in memory, and what is decided from it."""
