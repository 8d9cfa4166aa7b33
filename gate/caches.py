"""Tool caches. Snapshots and protection do not see them, so the views that measure must not see them either."""

CACHE_FOLDERS = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
CACHE_FILES = frozenset({".coverage", ".eslintcache", ".DS_Store"})
NODE_CACHE_FOLDERS = frozenset({".cache", ".vite", ".vite-temp"})


def is_cache_folder(parent: str, name: str) -> bool:
    return name in CACHE_FOLDERS or (name in NODE_CACHE_FOLDERS and f"/{parent}".endswith("/node_modules"))
