"""What stands between every frontend and the Engine: keys, limits, the log and metrics."""
