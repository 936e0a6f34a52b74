"""What runs inside a PyOpenCL application.

Its Python may be as old as 3.8 and may have no clfarm, so `startup/sitecustomize.py` loads clfarm
by path, under another name. So imports here are relative, and reach only modules that keep to 3.8.
"""
