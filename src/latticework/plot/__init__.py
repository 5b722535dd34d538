"""Pictures of what models and searches do. Each function returns a Matplotlib figure."""

from latticework.errors import needs_extra

with needs_extra("plot"):
    import matplotlib  # noqa: F401

from latticework.plot.scores import emissions, trellis
from latticework.plot.words import alignment, lattice

__all__ = ["alignment", "emissions", "lattice", "trellis"]
