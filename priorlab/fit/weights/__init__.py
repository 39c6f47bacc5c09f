"""The solver for λ, and the guard against harm. It needs no Lightning."""
