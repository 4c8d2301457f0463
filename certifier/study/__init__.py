"""The paper's experiments, and two controls that it lacks, run from one recipe."""
