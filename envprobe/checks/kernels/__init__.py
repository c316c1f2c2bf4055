"""Quantized weights that no kernel takes."""
