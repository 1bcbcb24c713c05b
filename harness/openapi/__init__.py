"""OpenAPI documents, and where HTTP messages break them."""
