"""Chat templates: rendering one, and learning from it how its model writes.

A template declares nothing about itself. So Booster renders small conversations with it, called
probes, and compares the results. Nothing here depends on a model's name.
"""
