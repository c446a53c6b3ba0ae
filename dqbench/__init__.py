"""dqbench."""
