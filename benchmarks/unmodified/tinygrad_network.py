"""A small network's forward pass in tinygrad, which needs DEV=CL. Prints a hash of each result."""

import hashlib
import sys

import numpy as np
from tinygrad import Device, Tensor

if Device.DEFAULT != "CL":
    sys.exit(f"tinygrad chose {Device.DEFAULT}, not OpenCL")
chance = np.random.default_rng(1)
images, filters, weights = (
    Tensor(chance.standard_normal(shape, dtype=np.float32))
    for shape in [(4, 3, 18, 18), (8, 3, 3, 3), (512, 10)]
)
features = images.conv2d(filters).relu().max_pool2d().flatten(1).realize()
scores = (features @ weights / 100).softmax()
for name, result in [("features", features), ("scores", scores)]:
    print(name, hashlib.sha256(result.numpy().tobytes()).hexdigest())
