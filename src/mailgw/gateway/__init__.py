"""The operations that every door calls, and the policy they all pass."""
