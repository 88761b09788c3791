"""An SVD for Quadrants, whose own factors multiply back to within only 1e-6. It tells the
differences that come from there from any others. The matrix must be far from singular."""

import quadrants as ti


@ti.func
def svd(matrix, dtype: ti.template()):
    """Turns pairs of columns until they are orthogonal."""
    u, v, s = matrix, ti.Matrix.identity(dtype, 3), ti.Matrix.zero(dtype, 3, 3)
    for _ in range(8):
        for p, q in ti.static(((0, 1), (0, 2), (1, 2))):
            gram = u.transpose() @ u
            angle = ti.atan2(2 * gram[p, q], gram[p, p] - gram[q, q]) / 2
            turn = ti.Matrix.identity(dtype, 3)
            turn[p, p], turn[q, p] = ti.cos(angle), ti.sin(angle)
            turn[q, q], turn[p, q] = turn[p, p], -turn[q, p]
            u, v = u @ turn, v @ turn
    for i in ti.static(range(3)):
        s[i, i] = u[:, i].norm()
        u[:, i] /= s[i, i]
    return u, s, v
