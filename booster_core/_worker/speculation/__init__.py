"""Decides which of the drafters' guesses are worth checking."""
