"""The kernels that a launch would use or compile."""
