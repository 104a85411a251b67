"""The optimal perspective relaxation of Dong, Chen and Linderoth (2015), a semidefinite program.

With G = X'X + ridge * I and c = X'y, and a matrix B in the place of b b':

    minimise    y'y - 2 c'b + trace(G B)
    subject to  B - b b' positive semidefinite,   b_j^2 <= B_jj z_j,   sum z <= k,   0 <= z <= 1

Its value is that of the perspective relaxation at the best diagonal D for which G - D is positive semidefinite, and
that D is in its dual. The perspective formulation and the cutting planes use it on hard problems.
"""

from sklearn.datasets import load_diabetes

from subsetopt import BestSubset, relaxations

X, y = load_diabetes(return_X_y=True, as_frame=True)
print(relaxations(X, y, k=3, ridge=0.01, which=["perspective", "optimal_perspective"]).to_string(index=False))
print(BestSubset(k=3, ridge=0.01).fit(X, y).certificate_)
