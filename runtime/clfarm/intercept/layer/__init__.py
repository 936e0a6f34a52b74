"""The OpenCL loader layer, in C, that serves applications that do not use PyOpenCL."""
