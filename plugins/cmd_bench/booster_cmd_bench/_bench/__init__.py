"""`booster bench`: servers take turns at the same work, and are compared round by round."""
