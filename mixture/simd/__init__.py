"""The SIMD number type that lets scalar Python run many trials at once, one in each lane."""
