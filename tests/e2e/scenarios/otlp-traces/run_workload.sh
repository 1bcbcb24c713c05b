#!/usr/bin/env bash
exec "$E2E_PYTHON" emit.py
