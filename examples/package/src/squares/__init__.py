"""An application that ships with prebuilt OpenCL binaries."""
