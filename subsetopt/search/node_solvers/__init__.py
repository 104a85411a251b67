"""The ways to bound or search one node. `search.tasks.NODE_SOLVERS` lists them in the order in which they are tried."""
