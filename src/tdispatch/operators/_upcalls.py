"""Gives the lower packages what they ask of `backends` and of the built-ins."""

from tdispatch._core.base import upcalls
from tdispatch.autograd.gradient_devices import gradient_device
from tdispatch.backends import discovery
from tdispatch.operators._lazy_families import imported_later
from tdispatch.operators._leaf_views import LeafViews
from tdispatch.operators._view_chains import shortened
from tdispatch.operators.arithmetic import conj, real
from tdispatch.operators.conversion import asarray, cast, copy
from tdispatch.operators.creation import empty, ones, zeros
from tdispatch.operators.products import matmul
from tdispatch.operators.reductions import sum
from tdispatch.operators.views import broadcast_to, matrix_transpose, permute_dims, reshape

upcalls.bind(
    find_device=discovery.find_device,
    device_types=discovery.known_types,
    find_backend=discovery.find_backend,
    gradient_device=gradient_device,
    as_kernel=discovery.as_kernel,
    new_leaf_views=LeafViews,
    shortened=shortened,
    explain_conversion=imported_later("tdispatch.operators._lost_gradients", "explain_conversion"),
    asarray=asarray,
    broadcast_to=broadcast_to,
    cast=cast,
    conj=conj,
    copy=copy,
    empty=empty,
    matmul=matmul,
    matrix_transpose=matrix_transpose,
    ones=ones,
    permute_dims=permute_dims,
    real=real,
    reshape=reshape,
    sum=sum,
    zeros=zeros,
)
