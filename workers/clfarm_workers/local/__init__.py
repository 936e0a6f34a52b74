"""The local farm: a real Redis, a real Garage and a worker, with no root and no Docker."""
