"""Compiles Triton kernels to PTX without a GPU. tpcheck embeds this package, and talks to `serve`."""
