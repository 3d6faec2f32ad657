"""The component follows a Markov chain along time, within each series."""
