"""saltgate's Salt extension. Salt imports this file for every loader that it makes, so it imports nothing."""

VERSION = "0.2.0"
# Raised when a wheel function's arguments or reply change in a way that an older saltgate would misread.
PROTOCOL = 1
