"""From a config file and flags to the settings that run."""
