"""The certified solve that every exact method calls, and the choice of its solver."""
