"""Models in which each subset has its own best value of one more parameter, such as a variance or a dispersion."""
