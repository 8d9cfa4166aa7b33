"""The files of the dsh-cybernetics plugin, in and out. docs/reference/import-export.md describes them."""
