"""A tensor's memory and its layout. Nothing here is dispatched or recorded."""
