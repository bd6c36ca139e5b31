"""Counts what a call does, so that a test can judge its growth without a clock."""

import gc
import sys
import tracemalloc
from typing import NamedTuple


class Work(NamedTuple):
    lines: int
    allocated: int  # In bytes, freed or not. It shows the copying that one line can hide.


def work_of(call):
    lines = allocated = before = 0

    def trace(*_):
        nonlocal lines, allocated, before
        now, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        lines, allocated, before = lines + 1, allocated + max(0, peak - before), now
        return trace

    outer = sys.gettrace()
    gc.disable()  # Hypothesis has each collection call it back, and those lines would be counted.
    tracemalloc.start()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(outer)
        tracemalloc.stop()
        gc.enable()
    return Work(lines, allocated)
