"""The built-ins' compiled kernels, named as their families in `operators`.

They work on strided host memory. Given meta tensors, most work out the shapes alone.
"""
