"""From a command's flags to its settings, its log and a running server."""
