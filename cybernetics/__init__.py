"""The ground everything stands on: wiring, organisations, boards, the audit log and model providers."""
