"""Small HMMs that place the edges of phones, once a network has found the words.

All of it is NumPy, so the first alignment on a machine has nothing to compile for it.
"""
