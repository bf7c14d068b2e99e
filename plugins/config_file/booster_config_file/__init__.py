"""Reads the config file and the flags into the settings that run."""
