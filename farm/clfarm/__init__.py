"""A compile farm for OpenCL."""
