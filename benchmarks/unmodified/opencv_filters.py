"""OpenCV's filters on a `UMat`, on the device of OPENCV_OPENCL_DEVICE. Prints a hash of each."""

import hashlib
import sys

import cv2
import numpy as np

if not cv2.ocl.useOpenCL():
    sys.exit("OpenCV found no OpenCL device")
image = cv2.UMat(np.random.default_rng(1).integers(0, 256, (240, 320, 3), dtype=np.uint8))
grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
blurred = cv2.GaussianBlur(grey, (7, 7), 1.5)
edges = cv2.Sobel(blurred, cv2.CV_16S, 1, 0)
smaller = cv2.resize(image, (200, 150))
for name, result in [("grey", grey), ("blur", blurred), ("edges", edges), ("resize", smaller)]:
    print(name, hashlib.sha256(result.get().tobytes()).hexdigest())
