"""The semidefinite bound for a piecewise quadratic penalty: a parabola under each coefficient's penalty."""
