"""This machine: Booster's home folder, text files, the terminal, cores and memory."""
