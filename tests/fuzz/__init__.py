"""Seeded fuzzing. BOOSTER_FUZZ_SEED changes the cases, and BOOSTER_FUZZ_SCALE multiplies them."""
