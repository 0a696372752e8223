"""The limits that the constructs, the runtime and the clients all check."""

MAX_OPTIONS = 255
#: The most option orders that one question is averaged over.
MAX_ORDERS = 16
#: No decision has a shorter prompt with any model, or a shorter request in any format.
LEAST_PROMPT_TOKENS, LEAST_BODY_BYTES = 16, 48
