"""pyFAI's azimuthal integration, on the first device. Prints a hash of each result."""

import hashlib
import sys

import numpy as np
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

image = np.random.default_rng(1).integers(0, 100, (128, 128)).astype(np.float32)
detector = Detector(1e-4, 1e-4, max_shape=image.shape)
integrator = AzimuthalIntegrator(dist=0.1, detector=detector, wavelength=1e-10)
# For the histogram, pyFAI tries 64-bit atomics first and builds again if they do not compile.
for split, algorithm in [("bbox", "csr"), ("no", "histogram")]:
    method = (split, algorithm, "opencl", (0, 0))
    # Without the correction the sums are whole numbers, so the order of atomics cannot show.
    result = integrator.integrate1d(image, 100, method=method, correctSolidAngle=False)
    if result.method.impl_lower != "opencl":
        sys.exit("pyFAI fell back on the CPU")
    print(algorithm, hashlib.sha256(result.intensity.tobytes()).hexdigest())
