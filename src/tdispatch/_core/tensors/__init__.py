"""A tensor's memory and its layout. Only `batched` and setting `.shape` call operators."""
