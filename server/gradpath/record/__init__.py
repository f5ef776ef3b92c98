"""A finished run, and what it means. The rules, the fixes and the explanations read nothing else."""
