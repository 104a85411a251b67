"""The compiled search for every smooth loss."""
