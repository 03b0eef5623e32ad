"""The one place that chooses how the entries of a built-in kernel are computed."""

from typing import Any

from fastsvm._kernels.dense import DirectEvaluator, ProductEvaluator
from fastsvm._kernels.samples import Samples, SparseSamples
from fastsvm._kernels.sparse import IndexedEvaluator, MergedEvaluator
from fastsvm._kernels.table import Kernel

# With fewer features than this, the direct loop is as fast.
PRODUCT_FEATURES = 32


def evaluator_type(
    kernel: Kernel,
    samples: Samples,
    *,
    term_by_term: bool = False,
    products_from: int = PRODUCT_FEATURES,
) -> Any:
    """The quickest that can compute this kernel. `term_by_term` rules out those that get a
    distance from norms."""
    if isinstance(samples, SparseSamples):
        quick, general = IndexedEvaluator, MergedEvaluator
    else:
        quick, general = ProductEvaluator, DirectEvaluator  # type: ignore[assignment]
        term_by_term |= samples.n_features < products_from
    return general if term_by_term or kernel.term not in quick.terms else quick
