"""The global minimum of MCP, SCAD or another penalty of quadratic pieces, after Liu, Yao and Li (2016).

On piece k of column j, from low_k to high_k, the penalty is A_k b^2 + B_k b + C_k. With G = X'X and c = X'y,

    minimise    y'y - c'b + sum (C_k z_k + B_k x_k / 2 - low_k m_k / 2)
    subject to  sum z_k = 1  and  b_j = sum x_k  over the pieces of each column,   z binary
                low_k z_k <= x_k <= high_k z_k
                2 (G b - c)_j + sum (2 A_k x_k + B_k z_k + m_k) = 0
                |m_k| <= M_k z_k,  where M_k is 0 unless the piece is a point, such as 0

The third row says that b is stationary, and the objective then equals the quadratic one. So the program is linear.
"""

from sklearn.datasets import load_diabetes

from subsetopt import MCP

X, y = load_diabetes(return_X_y=True, as_frame=True)
print(MCP(alpha=5, method="exact", solver="big_m", backend="highs").fit(X, y).summary())  # built by subsetopt.mio
