"""GMM-HMM systems, and the hybrids that are built on them."""
