"""Newton's method for a smooth loss, compiled, with a lower bound at every step."""
