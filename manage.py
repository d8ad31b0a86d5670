#!/usr/bin/env python
from nace_review.cli import main

if __name__ == "__main__":
    main()
