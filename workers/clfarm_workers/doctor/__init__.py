"""What is wrong with this machine or its farm, and the remedy. It starts no farm."""
