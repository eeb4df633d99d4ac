"""Building, cutting and storing networks."""

CONSENSUS_MEMBERS = 3
