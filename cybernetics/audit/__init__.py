from cybernetics.audit.log import changing, locked, record

__all__ = ["changing", "locked", "record"]
