"""The loops of the linear machines. The parts are included, so that row products inline."""

include "fastsvm/_linear/simd/rows.pxi"
include "fastsvm/_linear/simd/gram.pxi"
include "fastsvm/_linear/simd/terms.pxi"
include "fastsvm/_linear/simd/box.pxi"
include "fastsvm/_linear/simd/lanes.pxi"
include "fastsvm/_linear/simd/simplex.pxi"
include "fastsvm/_linear/simd/lasso.pxi"
