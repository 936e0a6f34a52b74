"""What the tests share: real drivers, a real farm, and a user who runs commands on it."""
