"""A few LightGBM trees, trained on the first OpenCL device. Prints a hash of the model."""

import hashlib

import lightgbm
import numpy as np

features = np.random.default_rng(1).random((2000, 8))
labels = features[:, 0] + features[:, 1] * features[:, 2] > 0.75
parameters = {
    "objective": "binary",
    "device": "gpu",
    "gpu_platform_id": 0,
    "gpu_device_id": 0,
    # Atomics add in any order, and in single precision the order would show in the model.
    "gpu_use_dp": True,
    "num_leaves": 7,
    "num_threads": 1,
    "seed": 1,
    "verbose": -1,
}
model = lightgbm.train(parameters, lightgbm.Dataset(features, labels), num_boost_round=3)
print("model", hashlib.sha256(model.model_to_string().encode()).hexdigest())
