"""From this install and its settings to a systemd unit."""
