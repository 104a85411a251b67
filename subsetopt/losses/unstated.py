"""The name of the default loss. This loads nothing slow."""

# It equals "squared" but is an object of its own, so `is` tells whether a user chose that loss or chose none.
UNSTATED = "".join(["squ", "ared"])
