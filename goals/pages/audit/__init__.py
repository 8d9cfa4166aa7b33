"""The pages about the record: the audit history, its chains, redaction and archiving."""
