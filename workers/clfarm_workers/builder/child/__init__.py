"""What runs in a confined child. No other process of a worker loads a driver."""
