"""The config card: every setting of an organisation on one page. It is in `gate` because it previews the gate."""
