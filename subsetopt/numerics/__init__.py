"""Arithmetic that knows nothing of subsets: compilation, vector lanes, QR, the interior-point method."""
