description: The shop's API, on its own Compose file
compose: {}
env: {PUBLIC_URL: "http://api:8000"}
openapi: {api: ../../../../openapi.yaml, pay: payments.openapi.yaml}
settle: {deadline: 10s}
