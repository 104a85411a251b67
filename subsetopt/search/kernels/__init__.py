"""The compiled search's state, and the steps that change it."""
