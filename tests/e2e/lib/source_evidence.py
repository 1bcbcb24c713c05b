#!/usr/bin/env python3
"""Runs `harness evidence`."""

import os
import sys
from pathlib import Path

os.execvp("bash", ["bash", str(Path(__file__).with_name("harness.sh")), "evidence", *sys.argv[1:]])
