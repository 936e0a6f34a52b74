"""What runs inside a PyOpenCL application.

Its Python may be as old as 3.8 and may have no clfarm, so `startup/sitecustomize.py` loads this
package by path, under another name. It imports only itself, the standard library and PyOpenCL.
"""
