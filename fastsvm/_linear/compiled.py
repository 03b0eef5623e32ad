"""The compiled loops for this CPU, under a name that type checkers can follow."""

from typing import TYPE_CHECKING

from fastsvm._runtime import simd

if TYPE_CHECKING:
    from fastsvm._linear.simd import linear as loops
else:
    loops = simd.load("_linear.simd.linear")

__all__ = ["loops"]
