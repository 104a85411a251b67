"""The bounds, each with the reason why it holds."""
