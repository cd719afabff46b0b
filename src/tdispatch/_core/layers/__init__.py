"""The layer keys besides Autograd."""
