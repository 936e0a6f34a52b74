"""Serving and recording applications that know nothing of clfarm.

Inside the application, `hook` (PyOpenCL) and `layer` (everything else) only ask and obey. The
`desk` decides, in `clfarm run` behind a socket or, after `clfarm.enable()`, in the same process.
"""
