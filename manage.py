#!/usr/bin/env python
from cybernetics.cli import main

if __name__ == "__main__":
    main()
