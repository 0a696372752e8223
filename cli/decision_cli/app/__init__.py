"""A user's CDK app, for `doctor` and `plan`: its assembly, and the accounts that it deploys to."""
