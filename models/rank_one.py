"""The rank-one relaxation of Atamturk and Gomez (2019), over pairs of columns.

It is the program of optimal_perspective.py with, for each pair T = (i, j), a variable w_T and

    w_T <= 1,   w_T <= z_i + z_j,   [[w_T, b_T'], [b_T, B_TT]] positive semidefinite.

So for every vector a, (a'b_T)^2 is divided by min(1, z_i + z_j), as the perspective divides b_j^2 by z_j. The bound
that is reported comes from the dual blocks, made semidefinite and shrunk until what is left of G is positive definite.
"""

from sklearn.datasets import load_diabetes

from subsetopt import BestSubset, relaxations

X, y = load_diabetes(return_X_y=True, as_frame=True)
print(relaxations(X, y, k=3, ridge=0.01, which=["optimal_perspective", "rank_one"]).to_string(index=False))
print(BestSubset(k=3, ridge=0.01).fit(X, y).certificate_)
