"""LLaMA-Factory, and the launchers of training scripts."""
