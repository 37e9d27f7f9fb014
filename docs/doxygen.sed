# Changes to a header, for Doxygen alone.

# Some public members come from a base class in `detail`, which is left out. So those classes move out of it.
s/^class (AnyContext|AnyLoss|\w+Task) \{/} namespace bases { &/
s/public detail::[a-z_:]*(AnyContext|AnyLoss|\w+Task)\b/public bases::\1/

# Doxygen lists only the types that are defined.
s/^struct tf32;/struct tf32 {};/

# Users never write these.
/^ *friend (detail::)?Access;/d
s/inline namespace HALFSTEP_ISA/extern "C++"/
s/HALFSTEP_(HOST_DEVICE|[A-Z]+_INLINE|BEGIN_LIBRARY|END_LIBRARY) ?//g
