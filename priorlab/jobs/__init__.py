"""`train` and `refresh`: their steps, the draft, resuming and SLURM."""
