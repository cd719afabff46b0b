"""A count that tells a jitted function whether its programs still describe the tables."""

changes = 0


def count_change():
    global changes
    changes += 1


def changes_so_far():
    return changes
