"""From kernel values to a model's outputs: its weighted sums, and the winner of its pairs."""

include "fastsvm/_model/simd/sums.pxi"
include "fastsvm/_model/simd/votes.pxi"
