"""Importing this makes PyTorch the device `torch`, by the lines that the manual gives."""

import array_api_compat.torch
import torch

import tdispatch as td

td.register_backend("Torch", array_type=torch.Tensor, xp=array_api_compat.torch)
