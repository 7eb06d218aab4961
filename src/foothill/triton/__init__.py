"""Runs Triton kernels on the emulated card, on the interpreter of upstream Triton.

`patches` hooks the rest in as Triton is imported, and is the only module that loads without it.
"""
