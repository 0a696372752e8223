"""The limits that more than one of the constructs, the runtime and the command check."""

MAX_OPTIONS, MAX_LEVELS = 255, 10
#: The most option orders that one question is averaged over.
MAX_ORDERS = 16
#: No decision has a shorter prompt with any model, or a shorter request in any format.
LEAST_PROMPT_TOKENS, LEAST_BODY_BYTES = 16, 48

#: The name of a SageMaker quota, and its value in a new account, as users report it.
SERVERLESS_MEMORY = "Memory size in MB per serverless endpoint"
USUAL_SERVERLESS_MB = 3072
#: The most candidates in one ranking.
MAX_CANDIDATES = 1000
