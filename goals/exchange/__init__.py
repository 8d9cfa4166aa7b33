"""The files of the dsh-cybernetics plugin, in and out. docs/import-export.md describes them."""
