"""Configuration: the command line, the files that a program loads, OmegaConf and Hydra."""
