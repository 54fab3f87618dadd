"""The process that runs a framework and a model's hooks.

It is started by path in the framework's own environment, on Python 3.6 or later, and imports only the
standard library, NumPy and that framework.
"""
