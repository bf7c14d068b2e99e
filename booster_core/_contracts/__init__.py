"""What plugins implement and what callers send and receive."""
