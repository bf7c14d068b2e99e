"""Installs Booster's own plugins, and finds out whether they work."""
