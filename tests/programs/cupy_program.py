"""`cupy_program.py NAME...`: says of each call whether CuPy gives NumPy's answer, or raises."""

import sys

import cupy
import numpy

NUMBERS = numpy.array([3, 1, 4, 1, 5, 9, 2, 6], "f4")
CALLS = {
    "sum": lambda xp, a: a.sum(),
    "argmax": lambda xp, a: a.argmax(),
    "mean": lambda xp, a: a.mean(),
    "rows": lambda xp, a: a.reshape(2, 4).max(1),
    "cumsum": lambda xp, a: a.cumsum(),
    "mask": lambda xp, a: a[a > 3],
    "bincount": lambda xp, a: xp.bincount(a.astype("i4")),
    "histogram": lambda xp, a: xp.histogram(a, 4)[0],
    "sort": lambda xp, a: xp.sort(a),
    "generator": lambda xp, a: xp.random.default_rng(1).random(8) > 0,
}

for name in sys.argv[1:]:
    try:
        got = cupy.asnumpy(CALLS[name](cupy, cupy.asarray(NUMBERS)))
    except Exception:
        print(name, "raises")
    else:
        print(name, "right" if numpy.allclose(got, CALLS[name](numpy, NUMBERS)) else "WRONG")
