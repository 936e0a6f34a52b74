"""silx's median filter and statistics, on the first device. Prints the results."""

import hashlib

import numpy as np
from silx.opencl.medfilt import MedianFilter2D
from silx.opencl.statistics import Statistics

image = np.random.default_rng(1).random((128, 128), dtype=np.float32)
filtered = MedianFilter2D(image.shape, (5, 5), platformid=0, deviceid=0).medfilt2d(image)
print("median", hashlib.sha256(filtered.tobytes()).hexdigest())
print("statistics", *Statistics(template=image, platformid=0, deviceid=0)(image))
