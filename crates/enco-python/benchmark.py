"""Times whole calls on models that compute next to nothing, which bounds what Python adds to a run."""

import statistics
import timeit

import enco
import numpy as np

ONE = b"""
input %a: float32[4]
%y = Unary(Neg) %a
output %y
"""
THREE = b"""
input %a: float32[4]
input %b: float32[4]
input %c: float32[4]
%y = Binary(kind: Add) %a, %b
%z = Unary(Neg) %c
output %y
output %z
"""
CALLS = [
    "session.run(x)",
    "one.run(x)",
    "one.run(a=x)",
    "three.run(x, x, x)",
    "three.run(a=x, b=x, c=x)",
    "one.run(strided)",
]
ROUNDS = 51
REPEATS = 2000


def main() -> None:
    one = enco.load(ONE)
    three = enco.load(THREE)
    x = np.ones(4, np.float32)
    strided = np.ones(8, np.float32)[::2]
    names = {"one": one, "three": three, "session": one.session(), "x": x, "strided": strided}
    for call in CALLS:
        seconds = statistics.median(timeit.repeat(call, number=REPEATS, repeat=ROUNDS, globals=names))
        print(f"{call:<26}{seconds / REPEATS * 1e6:5.2f} µs")


if __name__ == "__main__":
    main()
