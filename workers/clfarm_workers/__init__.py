"""What runs on farm machines: workers, their build children and the local farm."""
