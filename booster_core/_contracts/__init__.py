"""What plugins implement, and what callers send and receive. It imports no other layer."""
