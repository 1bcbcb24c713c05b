"""The one template language: sandboxed Jinja."""
