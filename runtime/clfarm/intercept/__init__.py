"""Serving and recording applications that know nothing of clfarm.

Inside the application, `hook` (PyOpenCL) and `layer` (everything else) only ask and obey. The
`dispatcher` decides: in `clfarm run`, behind a socket, or in the process after `clfarm.enable()`.
"""
