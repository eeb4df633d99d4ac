"""Sets of films: decoded, split, and given their masks."""
