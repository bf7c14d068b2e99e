"""`booster profile`: samples the stacks of a real worker while it answers."""
