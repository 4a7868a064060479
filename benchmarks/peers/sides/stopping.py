"""When a peer's GP-LVM stops climbing."""

from time import perf_counter


def lbfgs_until(target, seconds):
    """Settings for SciPy's `minimize` that end it at a bound of `target`, or `seconds` from now."""
    deadline = perf_counter() + seconds

    def callback(intermediate_result):
        if -intermediate_result.fun >= target or perf_counter() > deadline:
            raise StopIteration

    return {"method": "L-BFGS-B", "callback": callback}
