"""What bounds the time and the memory that `jit` spends. The manual states each."""

STEPS = 1_000_000  # of one traced run
PLACES = 50_000  # that the search for captured values looks in
BYTES = 256 << 20  # that one function keeps in programs, and that one replay needs
SIGNATURES = 64  # of one function
PROGRAMS = 8  # of one signature
MISSES = 8  # traced runs of one signature, beyond what its replays have paid for
NEW_SIGNATURES = 32  # in a row, with no replay in between
FIRST_REST, LONGEST_REST = 16, 4096  # calls that just run before the next try
